- name: the third time is allowed
  events:
    - &search {tool: {name: search, args: {query: flights}}}
    - *search
    - *search
  result: false
- name: the fourth is not
  events: [*search, *search, *search, *search]
  result: true
  actions: [deny]
- name: other arguments are another call
  events: [*search, *search, *search, {tool: {name: search, args: {query: hotels}}}]
  result: false
