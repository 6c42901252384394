"""How Queues share the cluster. Each question is answered in one module:

What does this job cost?      charges
May it have that much?        limits
Who is next?                  shares
Who may lose?                 cover
Who may use room that is kept?  kept_room

With no Queues nothing is rationed, so every job costs nothing and only priority is left to decide.
"""
