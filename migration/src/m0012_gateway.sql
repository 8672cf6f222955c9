-- The node that has the newest request for a held call.
ALTER TABLE gateway_calls ADD COLUMN node {KEY};
