-- Begins every script. KEYS[1] is the marker; any other keys are counters.

local time = redis.call('TIME')
local now = tonumber(time[1]) * 1000000 + tonumber(time[2])

local info = redis.call('INFO', 'server', 'stats')

-- A plain search first, because a pattern is slow to scan so long a text.
local function reported(label)
  local _, last = string.find(info, label, 1, true)
  return string.match(info, '^%x+', last + 1)
end

-- A restart changes the first part and an eviction the second. Either may have lowered a count.
local continuity = reported('\nrun_id:') .. ':' .. reported('\nevicted_keys:')

-- Lua's own conversion keeps 14 digits, and a time has 16. '%.0f' is slow, and '%d' may hold only 32 bits.
local function digits(number)
  if number < 1e9 then
    return string.format('%d', number)
  end
  local low = math.fmod(number, 1e9)
  return string.format('%d%09d', (number - low) / 1e9, low)
end

local function millis(micros)
  return digits(math.ceil(micros / 1000))
end

local function live_marker()
  local field = redis.call('HMGET', KEYS[1], 'continuity', 'end', 'generation', 'epoch', 'stage', 'first')
  if field[1] ~= continuity or now >= tonumber(field[2]) then
    return nil
  end
  return {
    ends = tonumber(field[2]),
    generation = tonumber(field[3]),
    epoch = field[4],
    stage = field[5],
    first = tonumber(field[6]),
  }
end

-- A counter's end and count; 0, 0 if it has no open window.
local function open_window(key)
  local value = redis.call('GET', key)
  if value then
    local ends, count = string.match(value, '^(%d+):(%d+)$')
    if now < tonumber(ends) then
      return tonumber(ends), tonumber(count)
    end
  end
  return 0, 0
end

local function merge(ends, count, other_ends, other_count)
  if other_ends > ends or (other_ends == ends and other_count > count) then
    return other_ends, other_count
  end
  return ends, count
end

local function write_window(key, ends, count)
  redis.call('SET', key, digits(ends) .. ':' .. digits(count), 'PXAT', millis(ends))
end
