name: dangerous-shell-command
policy_type: GUARD
description: Ask an admin about shell commands that destroy data. A pattern catches mistakes; it is no sandbox.
definition:
  condition:
    type: composite
    operator: AND
    conditions:
      - {type: field_comparison, field: tool.name, operator: in, value: [Bash, bash, shell, run_command]}
      - type: field_comparison
        field: tool.args.command
        operator: matches
        value: |-
          (?xi)
            \b rm \s+ (\S+\s+)*? (-[a-z]*r[a-z]* | --recursive) (\s|$)
          | \b (mkfs(\.\w+)? | shred | wipefs) \s
          | \b dd \s .* \b of=/dev/
          | \b (curl|wget) \s .* \| \s* (sudo\s+)? (ba|z)?sh \b
          | \b git \s+ (push \s (.*\s)? (--force|-f) \b | reset \s+ --hard)
          | \b (drop|truncate) \s+ (table|database) \b
  actions:
    - {type: require_approval, role: ADMIN, reason: This command may destroy data.}
