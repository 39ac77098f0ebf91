-- Counts one attempt. The counters come dimension by dimension, each with the same number of aliases.
local epoch, deadline, window, aliases = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local marker = live_marker()
if now >= deadline or not marker or marker.stage ~= 'confirmed' or marker.epoch ~= epoch then
  return 'refused'
end

-- Lua does not roll back, so everything is read before anything is written.
local windows = {}
for first = 2, #KEYS, aliases do
  local ends, count = 0, 0
  for key = first, first + aliases - 1 do
    ends, count = merge(ends, count, open_window(KEYS[key]))
  end
  if count == 0 then
    ends = now + window
  end
  table.insert(windows, {ends, count + 1})
end

for key = 2, #KEYS do
  local dimension = math.floor((key - 2) / aliases) + 1
  write_window(KEYS[key], unpack(windows[dimension]))
end

-- One JSON text, because a client parses it several times faster than nested arrays.
for dimension, counted in ipairs(windows) do
  windows[dimension] = '[' .. digits(counted[1]) .. ',' .. digits(counted[2]) .. ']'
end
return '[' .. table.concat(windows, ',') .. ']'
