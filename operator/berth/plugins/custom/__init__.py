"""What runs the plugins and rules that users write."""
