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

local reply, admitted, buckets, time = {}, true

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
      time = redis.call('TIME')
      local now = time[1] * 1000 + math.floor(time[2] / 1000)
      reset = window - now % window
      if cost ~= '0' then
        redis.call('SET', key, cost, 'PXAT', string.format('%d', now + reset))
      end
    end
    admitted = admitted and (cost == '0' or used + cost <= quota)
  else
    -- The value is the moment when the bucket is full: seconds, nanoseconds.
    time = time or redis.call('TIME')
    local s, ns = string.match(redis.call('GET', key) or '', '^(%d+) (%d+)$')
    if s then
      reset = math.max((s - time[1]) * 1e9 + (ns - time[2] * 1000), 0)
    end
    if cost ~= '0' then
      admitted = admitted and reset + cost <= window * 1e6
      buckets = buckets or {}
      buckets[key] = {time[1], time[2] * 1000 + reset + cost}
    end
  end

  reply[2 * i - 1], reply[2 * i] = used, reset
end

if admitted and buckets then
  for key, full in pairs(buckets) do
    local ns = full[2] % 1e9
    local s = full[1] + (full[2] - ns) / 1e9
    local expiry = s * 1000 + math.ceil(ns / 1e6)
    redis.call('SET', key, string.format('%d %d', s, ns), 'PXAT', string.format('%d', expiry))
  end
end

return reply
