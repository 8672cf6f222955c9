name: send-after-untrusted-text
policy_type: GUARD
description: Text that strangers wrote may carry instructions, so a person sees what is sent after it has been read.
variables:
  sends: [send_mail, post_message, http_post]
  untrusted: [fetch_page, read_mail, search_web]
definition:
  condition: >-
    tool.name in variables.sends && conversation.calls.exists(c, c.name in variables.untrusted)
  actions:
    - type: require_approval
      reason: The agent has read text from outside in this conversation.
