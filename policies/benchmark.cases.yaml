version: 1
groups:
  applying a scheduled change:
    call: apply_scheduled_change
    args: {change_id: SCH-1}
    cases:
      allowed: {expect: allow}
      a second time: {history: [{args: {change_id: SCH-1}}], expect: deny, rule: applied_once}
