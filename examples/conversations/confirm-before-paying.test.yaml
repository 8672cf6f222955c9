- name: the customer agreed
  context: {tool: {name: pay}, conversation: {last_user_message: "Yes, please."}}
  result: false
- name: the customer agreed with a reservation
  context: {tool: {name: pay}, conversation: {last_user_message: "Yes, but not with that card."}}
  result: true
- name: the customer spoke of yesterday
  context: {tool: {name: pay}, conversation: {last_user_message: Yesterday it cost less.}}
  result: true
- name: the customer has said nothing
  context: {tool: {name: pay}, conversation: {last_user_message: null}}
  result: true
  actions: [require_approval]
- name: the customer's last word counts
  events:
    - {role: user, text: "Yes, go ahead."}
    - {role: user, text: "Wait, how much is it?"}
    - {tool: {name: pay}}
  result: true
