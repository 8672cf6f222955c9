- name: the customer asked a question
  policy: confirm-each-change
  context:
    tool: {name: cancel_reservation, args: {reservation_id: R1}}
    conversation: {last_user_message: What does it cost}
  result: true
- name: the last call has no result
  policy: one-call-at-a-time
  context:
    tool: {name: calculate, args: {}}
    conversation: {calls: [{name: think, ok: null}]}
  result: true
- name: another customer was looked up
  policy: know-the-customer-before-booking
  context:
    tool: {name: book_reservation, args: {user_id: u2}}
    conversation: {calls: [{name: get_user_details, args: {user_id: u1}, ok: true, result: {}}]}
  result: true
- name: six passengers
  policy: five-passengers
  context:
    tool: {name: book_reservation, args: {passengers: [{}, {}, {}, {}, {}, {}]}}
    conversation: {calls: []}
  result: true
- name: no date of birth
  policy: passenger-details
  context:
    tool: {name: book_reservation, args: {passengers: [{first_name: A, last_name: B}]}}
    conversation: {calls: []}
  result: true
- name: two certificates
  policy: payment-mix
  context:
    tool: {name: book_reservation, args: {payment_methods: [{payment_id: certificate_1}, {payment_id: certificate_2}]}}
    conversation: {calls: []}
  result: true
- name: an unknown card
  policy: payment-from-the-profile
  context:
    tool: {name: book_reservation, args: {payment_methods: [{payment_id: gift_card_2}]}}
    conversation: {calls: [{name: get_user_details, args: {user_id: u1}, ok: true, result: {payment_methods: {gift_card_1: {}}}}]}
  result: true
- name: a silver member in economy has two
  policy: free-bags
  context:
    tool: {name: update_reservation_baggages, args: {reservation_id: R1, total_baggages: 3, nonfree_baggages: 0}}
    conversation:
      calls:
        - {name: get_user_details, args: {user_id: u1}, ok: true, result: {membership: silver}}
        - {name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1, cabin: economy, passengers: [{}]}}
  result: true
- name: no search was made
  policy: only-available-flights
  context:
    tool: {name: book_reservation, args: {flights: [{flight_number: F1, date: d}]}}
    conversation: {calls: []}
  result: true
- name: another reservation was looked up
  policy: know-the-reservation-before-changing
  context:
    tool: {name: cancel_reservation, args: {reservation_id: R2}}
    conversation: {calls: [{name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1}}]}
  result: true
- name: the cabin has been raised since
  policy: basic-economy-keeps-its-flights
  context:
    tool: {name: update_reservation_flights, args: {reservation_id: R1, flights: [{flight_number: F2, date: d}]}}
    conversation:
      calls:
        - {name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1, cabin: basic_economy, flights: []}}
        - {name: update_reservation_flights, args: {}, ok: true, result: {reservation_id: R1, cabin: economy, flights: []}}
  result: false
- name: it ends elsewhere
  policy: same-start-and-end
  context:
    tool: {name: update_reservation_flights, args: {reservation_id: R1, flights: [{flight_number: F2}]}}
    conversation:
      calls:
        - {name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1, origin: BOS, destination: SEA, flight_type: one_way}}
        - {name: search_direct_flight, result: [{flight_number: F2, origin: BOS, destination: DEN}]}
  result: true
- name: one bag fewer
  policy: bags-are-not-removed
  context:
    tool: {name: update_reservation_baggages, args: {reservation_id: R1, total_baggages: 1}}
    conversation: {calls: [{name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1, total_baggages: 2}}]}
  result: true
- name: one passenger fewer
  policy: same-number-of-passengers
  context:
    tool: {name: update_reservation_passengers, args: {reservation_id: R1, passengers: [{}]}}
    conversation: {calls: [{name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1, passengers: [{}, {}]}}]}
  result: true
- name: a certificate
  policy: changes-are-paid-by-card
  context:
    tool: {name: update_reservation_flights, args: {payment_id: certificate_1}}
    conversation: {calls: []}
  result: true
- name: an old trip in economy
  policy: who-may-cancel
  context:
    tool: {name: cancel_reservation, args: {reservation_id: R1}}
    conversation: {calls: [{name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1, cabin: economy, insurance: none, created_at: 2024-05-01}}]}
  result: true
- name: a flight has been taken
  policy: flown-trips-are-not-cancelled
  context:
    tool: {name: cancel_reservation, args: {reservation_id: R1}}
    conversation: {calls: [{name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1, flights: [{date: 2024-05-14}]}}]}
  result: true
- name: a regular member in economy
  policy: who-gets-a-certificate
  context:
    tool: {name: send_certificate, args: {}}
    conversation:
      calls:
        - {name: get_user_details, args: {user_id: u1}, ok: true, result: {membership: regular}}
        - {name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1, cabin: economy, insurance: none}}
  result: true
- name: too much for two
  policy: certificate-amount
  context:
    tool: {name: send_certificate, args: {amount: 300}}
    conversation: {calls: [{name: get_reservation_details, args: {}, ok: true, result: {reservation_id: R1, passengers: [{}, {}]}}]}
  result: true
