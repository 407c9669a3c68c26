-- Applies one request's charges; server.Charge has the rules.
--
-- KEYS are the counters. ARGV has three numbers for each:
--   a fixed window:  window in ms, cost, quota
--   a token bucket:  window in ms, cost in ns of refill, 0
-- The reply has two integers for each, as it was before the charge:
--   a fixed window:  units used, ms until it ends
--   a token bucket:  0, ns until it is full
--
-- Lua's numbers are exact only to 2^53, too little for Unix nanoseconds, and
-- tostring keeps 14 digits. Hence the split times and the string.format.

local reply, admitted, sec, nsec = {0, 0}, true

for i = 1, #KEYS do
  local key, window, cost, quota = KEYS[i], ARGV[3 * i - 2], ARGV[3 * i - 1], ARGV[3 * i] + 0
  local used, reset = 0, 0

  if quota > 0 then
    -- A counter expires as its window ends, so the expiry says which window it
    -- belongs to. One that has lost its expiry belongs to none.
    reset = redis.call('PTTL', key)
    if reset > 0 then
      used = redis.call('INCRBY', key, cost) - cost
      if used > 1e15 then -- past every quota; stop short of overflow
        redis.call('DECRBY', key, cost)
      end
    else
      local time = redis.call('TIME')
      local now = time[1] * 1000 + math.floor(time[2] / 1000)
      reset = window - now % window
      if cost ~= '0' then
        redis.call('SET', key, cost, 'PXAT', string.format('%d', now + reset))
      end
    end
    admitted = admitted and (cost == '0' or used + cost <= quota)
  else
    -- The value is the moment when the bucket is full: seconds, nanoseconds.
    if not sec then
      local time = redis.call('TIME')
      sec, nsec = time[1] + 0, time[2] * 1000
    end
    local s, ns = string.match(redis.call('GET', key) or '', '^(%d+) (%d+)$')
    if s then
      reset = math.max((s - sec) * 1e9 + (ns - nsec), 0)
    end
    admitted = admitted and (cost == '0' or reset + cost <= window * 1e6)
  end

  reply[2 * i - 1], reply[2 * i] = used, reset
end

if admitted and sec then
  for i = 1, #KEYS do
    local cost = ARGV[3 * i - 1]
    if ARGV[3 * i] == '0' and cost ~= '0' then
      local full = nsec + reply[2 * i] + cost
      local ns = full % 1e9
      local s = sec + (full - ns) / 1e9
      local expiry = s * 1000 + math.ceil(ns / 1e6)
      redis.call('SET', KEYS[i], string.format('%d %d', s, ns), 'PXAT', string.format('%d', expiry))
    end
  end
end

return reply
