# The supervisor that the README and the guides use. Its agents register themselves.
supervisors:
  - name: shop
    capture: content
    assignments:
      - policy: large-refund
      - policy: refund-limit
