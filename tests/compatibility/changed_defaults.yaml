# Defaults that differ on purpose from those of the release in surface.yaml. Recording a release ends the need
# for each, so empty the list then. An item looks like this:
#
#   - entry: berth run --gang-wait      # as surface.yaml names it
#     was: 60
#     now: 120
#     changelog: "`--gang-wait` is now 120 seconds"     # words of CHANGELOG.md that name the flag or field
[]
