# Defaults that differ on purpose from those of the release in surface.yaml. Recording a release ends the need
# for each, so leave only [] here then.
#
#   entry       the flag or field, as surface.yaml names it
#   was, now    the release's default, and today's
#   changelog   words that CHANGELOG.md must hold, which name the flag or field
- entry: EvictionPolicy/v1alpha1.spec.requireReplacement
  was: false
  now: true
  changelog: "`requireReplacement` now defaults to `true`"
