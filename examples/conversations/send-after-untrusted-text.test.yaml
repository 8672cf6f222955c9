- name: only the company's own records were read
  context: {tool: {name: send_mail}, conversation: {calls: [{name: get_order}]}}
  result: false
- name: a web page was read
  context: {tool: {name: send_mail}, conversation: {calls: [{name: fetch_page}, {name: get_order}]}}
  result: true
  actions: [require_approval]
