-- Posts the lines of a file in turn, each with a random id in place of @id.
local requests, turn = {}, 0

function init(args)
  math.randomseed(tonumber(args[2]))
  for line in io.lines(args[1]) do
    local before, after = wrk.format("POST", nil, nil, (line:gsub("@id", ("@"):rep(24)))):match("^([^@]*)@*(.*)$")
    requests[#requests + 1] = { before, after }
  end
end

function request()
  turn = turn % #requests + 1
  local before, after = requests[turn][1], requests[turn][2]
  if after == "" then
    return before
  end
  local limit = 2 ^ 31 - 1
  return ("%s%08x%08x%08x%s"):format(before, math.random(limit), math.random(limit), math.random(limit), after)
end

function done(summary, latency)
  local errors = summary.errors
  print(('{"requests": %d, "micros": %d, "failed": %d, "p50": %d, "p99": %d}'):format(
    summary.requests, summary.duration, errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50), latency:percentile(99)))
end
