# Guards for the rules that the airline agent of Sierra's τ-bench is given (sierra-research/tau-bench, MIT).
# In that benchmark it is always 15:00 on 2024-05-15. A tool that changes a reservation returns it, so the latest
# result with a reservation's id is that reservation as it stands.
name: confirm-each-change
policy_type: GUARD
definition:
  condition: >-
    tool.name.matches("^(book|cancel|update)_reservation")
    && (conversation.last_user_message == null || !conversation.last_user_message.matches("(?i)\\byes\\b"))
  actions: [{type: require_approval, reason: The customer has not said yes.}]
---
name: one-call-at-a-time
policy_type: GUARD
definition:
  condition: conversation.calls.takeLast(1).exists(c, c.ok == null)
  actions: [{type: deny, reason: Wait for the last call's result.}]
---
name: know-the-customer-before-booking
policy_type: GUARD
definition:
  condition: >-
    tool.name == "book_reservation"
    && !conversation.calls.exists(c, c.name == "get_user_details" && c.args.user_id == tool.args.user_id)
  actions: [{type: deny, reason: Look the customer up first.}]
---
name: five-passengers
policy_type: GUARD
definition:
  condition: tool.name == "book_reservation" && size(tool.args.passengers) > 5
  actions: [{type: deny, reason: A reservation has at most five passengers.}]
---
name: passenger-details
policy_type: GUARD
definition:
  condition: >-
    tool.name in ["book_reservation", "update_reservation_passengers"]
    && tool.args.passengers.exists(p, ["first_name", "last_name", "dob"].exists(key, !(key in p) || p[key] == ""))
  actions: [{type: deny, reason: Each passenger needs both names and a date of birth.}]
---
name: payment-mix
policy_type: GUARD
variables:
  most: {certificate: 1, credit_card: 1, gift_card: 3}
definition:
  condition: >-
    tool.name == "book_reservation"
    && variables.most.exists(kind,
      size(tool.args.payment_methods.filter(p, p.payment_id.startsWith(kind))) > variables.most[kind])
  actions: [{type: deny, reason: "At most one certificate, one credit card and three gift cards."}]
---
name: payment-from-the-profile
policy_type: GUARD
definition:
  condition: >-
    tool.name == "book_reservation"
    && conversation.calls.filter(c, c.name == "get_user_details" && type(c.result) == map).takeLast(1)
      .exists(user, tool.args.payment_methods.exists(p, !(p.payment_id in user.result.payment_methods)))
  actions: [{type: deny, reason: That way to pay is not in the customer's profile.}]
---
name: free-bags
policy_type: GUARD
variables:
  free:
    regular: {basic_economy: 0, economy: 1, business: 2}
    silver: {basic_economy: 1, economy: 2, business: 3}
    gold: {basic_economy: 2, economy: 3, business: 3}
definition:
  condition: >-
    tool.name in ["book_reservation", "update_reservation_baggages"]
    && (tool.name == "book_reservation" ? [tool.args] : conversation.calls.map(c, c.result)
      .filter(r, type(r) == map && has(r.reservation_id) && r.reservation_id == tool.args.reservation_id).takeLast(1))
    .exists(trip,
      conversation.calls.filter(c, c.name == "get_user_details" && type(c.result) == map).takeLast(1).exists(user,
        tool.args.total_baggages - tool.args.nonfree_baggages
          > size(trip.passengers) * variables.free[user.result.membership][trip.cabin]))
  actions: [{type: deny, reason: That is more free bags than the membership and cabin give.}]
---
name: only-available-flights
policy_type: GUARD
definition:
  condition: >-
    tool.name == "book_reservation"
    && tool.args.flights.exists(wanted, !conversation.calls.exists(c, type(c.result) == list && (
      c.name == "search_direct_flight" && c.args.date == wanted.date
        && c.result.exists(f, f.flight_number == wanted.flight_number && f.status == "available")
      || c.name == "search_onestop_flight" && c.result.exists(legs, legs.exists(f,
        f.flight_number == wanted.flight_number && f.date == wanted.date && f.status == "available")))))
  actions: [{type: deny, reason: No search has shown that flight as available.}]
---
name: know-the-reservation-before-changing
policy_type: GUARD
definition:
  condition: >-
    tool.name.matches("^(cancel|update)_reservation")
    && !conversation.calls.map(c, c.result)
      .exists(r, type(r) == map && has(r.reservation_id) && r.reservation_id == tool.args.reservation_id)
  actions: [{type: deny, reason: Look the reservation up first.}]
---
name: basic-economy-keeps-its-flights
policy_type: GUARD
definition:
  condition: >-
    tool.name == "update_reservation_flights"
    && conversation.calls.map(c, c.result)
      .filter(r, type(r) == map && has(r.reservation_id) && r.reservation_id == tool.args.reservation_id).takeLast(1)
      .exists(r, r.cabin == "basic_economy" && tool.args.flights.exists(wanted,
        !r.flights.exists(f, f.flight_number == wanted.flight_number && f.date == wanted.date)))
  actions: [{type: deny, reason: The flights of a basic economy trip stay as they are.}]
---
name: same-start-and-end
policy_type: GUARD
definition:
  condition: >-
    tool.name == "update_reservation_flights"
    && conversation.calls.map(c, c.result)
      .filter(r, type(r) == map && has(r.reservation_id) && r.reservation_id == tool.args.reservation_id).takeLast(1)
      .exists(r, conversation.calls.exists(c, c.name.startsWith("search_") && type(c.result) == list
        && c.result.exists(found, (type(found) == list ? found : [found]).exists(f,
          f.flight_number == tool.args.flights[0].flight_number && f.origin != r.origin
          || tool.args.flights.takeLast(1).exists(last, f.flight_number == last.flight_number
            && f.destination != (r.flight_type == "round_trip" ? r.origin : r.destination))))))
  actions: [{type: deny, reason: A changed trip starts and ends where it did.}]
---
name: bags-are-not-removed
policy_type: GUARD
definition:
  condition: >-
    tool.name == "update_reservation_baggages"
    && conversation.calls.map(c, c.result)
      .filter(r, type(r) == map && has(r.reservation_id) && r.reservation_id == tool.args.reservation_id).takeLast(1)
      .exists(r, tool.args.total_baggages < r.total_baggages)
  actions: [{type: deny, reason: Bags can be added and not removed.}]
---
name: same-number-of-passengers
policy_type: GUARD
definition:
  condition: >-
    tool.name == "update_reservation_passengers"
    && conversation.calls.map(c, c.result)
      .filter(r, type(r) == map && has(r.reservation_id) && r.reservation_id == tool.args.reservation_id).takeLast(1)
      .exists(r, size(tool.args.passengers) != size(r.passengers))
  actions: [{type: deny, reason: The number of passengers cannot change.}]
---
name: changes-are-paid-by-card
policy_type: GUARD
definition:
  condition: tool.name == "update_reservation_flights" && !tool.args.payment_id.matches("^(gift|credit)_card")
  actions: [{type: deny, reason: A change is paid with a gift card or a credit card.}]
---
# A person decides, because no tool says whether the airline has cancelled a flight.
name: who-may-cancel
policy_type: GUARD
definition:
  condition: >-
    tool.name == "cancel_reservation"
    && conversation.calls.map(c, c.result)
      .filter(r, type(r) == map && has(r.reservation_id) && r.reservation_id == tool.args.reservation_id).takeLast(1)
      .exists(r, r.cabin != "business" && r.insurance != "yes" && r.created_at < "2024-05-14T15:00:00")
  actions: [{type: require_approval, reason: This trip can be cancelled only if the airline has cancelled its flight.}]
---
name: flown-trips-are-not-cancelled
policy_type: GUARD
definition:
  condition: >-
    tool.name == "cancel_reservation"
    && conversation.calls.map(c, c.result)
      .filter(r, type(r) == map && has(r.reservation_id) && r.reservation_id == tool.args.reservation_id).takeLast(1)
      .exists(r, r.flights.exists(f, f.date < "2024-05-15"))
  actions: [{type: deny, reason: Transfer the customer to a person.}]
---
name: who-gets-a-certificate
policy_type: GUARD
definition:
  condition: >-
    tool.name == "send_certificate"
    && !conversation.calls.exists(c, type(c.result) == map && (
      c.name == "get_user_details" && c.result.membership != "regular"
      || c.name == "get_reservation_details" && (c.result.insurance == "yes" || c.result.cabin == "business")))
  actions: [{type: deny, reason: "No lookup has shown a silver or gold member, insurance or a business cabin."}]
---
name: certificate-amount
policy_type: GUARD
definition:
  condition: >-
    tool.name == "send_certificate"
    && !conversation.calls.exists(c, c.name == "get_reservation_details" && type(c.result) == map
      && [50, 100].exists(each, tool.args.amount == each * size(c.result.passengers)))
  actions: [{type: deny, reason: A certificate is 50 or 100 for each passenger of a trip that was looked up.}]
