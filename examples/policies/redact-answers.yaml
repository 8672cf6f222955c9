name: redact-answers
policy_type: OUTPUT_FORMATTER
description: Takes card numbers and keys out of every answer.
definition:
  redact: {patterns: [card_number, secret]}
