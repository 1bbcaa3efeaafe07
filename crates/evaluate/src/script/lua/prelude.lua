-- Runs before every script: removes the functions that reach outside Lua, and adds what gopher-lua has.
-- It keeps its own references, since a script may replace any global.

local host = ...
local notes = {}
local number_text, note_line = host.number_text, host.note_line
local globals, type, select, next, rawget, rawset = _G, type, select, next, rawget, rawset
local fail, plain_tostring, plain_tonumber, plain_load = error, tostring, tonumber, load
local find, match, gmatch, gsub, format = string.find, string.match, string.gmatch, string.gsub, string.format
local sub, concat, floor, ceil = string.sub, table.concat, math.floor, math.ceil
local insert, remove, sort, metatable_of = table.insert, table.remove, table.sort, getmetatable
local MAX_DEPTH, MAX_OUTPUT = 200, 2048

dofile, loadfile, string.dump = nil, nil, nil

function load(chunk, name, _, environment)
  return plain_load(chunk, name, "t", environment or globals)
end
loadstring = load

-- Numbers as text

local function exact(value)
  if type(value) == "number" then return number_text(value) end
  return value
end

local function text(value)
  return plain_tostring(exact(value))
end
tostring = text

local function operand(value)
  local kind = type(value)
  if kind == "string" then return value end
  if kind == "number" then return number_text(value) end
  local metatable = metatable_of(value)
  if type(metatable) == "table" and metatable.__concat then return value end
  fail("attempt to concatenate a " .. kind .. " value", 3)
end

local joiner = setmetatable({}, {
  __add = function(left) return (operand(left)) end,
  __concat = function(_, right) return (operand(right)) end,
})

function tonumber(value, base)
  if type(value) ~= "string" then return type(value) == "number" and value or nil end
  -- In tonumber(text:gsub(...)) the count of replacements arrives as the base.
  if base == nil or base == 0 or base == 10 or find(value, ".", 1, true) then return plain_tonumber(value) end
  return 2 <= base and base <= 36 and plain_tonumber(value, base) or nil
end

function table.concat(list, separator, first, last)
  if type(list) ~= "table" then return concat(list) end
  first, last = first or 1, last and last < #list and last or #list
  local parts = {}
  for index = first, last do
    parts[index] = exact(list[index])
    if parts[index] == nil then break end
  end
  return concat(parts, exact(separator), first, last)
end

local function truncated(number)
  return number < 0 and ceil(number) or floor(number)
end

local function padded(flags, width, value)
  local padding = (" "):rep((plain_tonumber(width) or 0) - #value)
  return find(flags, "-", 1, true) and value .. padding or padding .. value
end

function string.format(template, ...)
  local values, count, used = { ... }, select("#", ...), 0
  return (gsub(template, "%%([-+ #0]*)(%d*)(%.?%d*)([%a%%])", function(flags, width, precision, verb)
    if verb == "%" then return "%" end
    used = used + 1
    if used > count then return "%!" .. verb .. "(MISSING)" end
    local value = values[used]
    local number = type(value) == "number" and value or type(value) == "string" and plain_tonumber(value)
    if verb == "q" then
      return (gsub(format("%q", text(value)), "\\\n", "\\n"))
    elseif type(value) == "string" and (verb == "x" or verb == "X") then
      return (gsub(value, ".", function(byte) return format("%02" .. verb, byte:byte()) end))
    elseif number and find("dioxXc", verb, 1, true) and -2 ^ 63 < number and number < 2 ^ 63 then
      number = truncated(number)
      local sign = number < 0 and verb ~= "d" and verb ~= "i" and "-" or ""
      return sign .. format("%" .. flags .. width .. precision .. verb, sign == "" and number or -number)
    elseif number and number - number ~= 0 then
      return padded(flags, width, text(number))
    elseif number and find("eEfgG", verb, 1, true) and (precision ~= "" or verb ~= "g") then
      return format("%" .. flags .. width .. precision .. verb, number)
    end
    return padded(flags, width, sub(text(value), 1, plain_tonumber(sub(precision, 2)) or -1))
  end))
end

-- A pattern can match for ever without calling the instruction hook, so the script's line is noted first.

function string.find(...) note_line() return find(...) end
function string.match(...) note_line() return match(...) end
function string.gmatch(...) note_line() return gmatch(...) end

function string.gsub(subject, pattern, replacement, limit)
  note_line()
  if type(replacement) == "string" then
    replacement = gsub(replacement, "%%(.?)", function(after) return not find(after, "[%d%%]") and "%%" .. after end)
  end
  if type(replacement) ~= "function" then return gsub(subject, pattern, exact(replacement), limit) end
  return gsub(subject, pattern, function(...) return exact((replacement(...))) end, limit)
end

-- Tables

local function ordered(keys)
  local numbers, words, others = {}, {}, {}
  for key in next, keys do
    local kind = type(key)
    local group = kind == "string" and words or kind == "number" and numbers or others
    group[#group + 1] = key
  end
  sort(numbers)
  sort(words)
  for index = 1, #words do numbers[#numbers + 1] = words[index] end
  for index = 1, #others do numbers[#numbers + 1] = others[index] end
  return numbers
end

-- 5.2's own order differs from call to call, and so would a report that was built in it.
function pairs(from)
  if type(from) ~= "table" then fail("bad argument #1 to 'pairs' (table expected, got " .. type(from) .. ")", 2) end
  local keys, position = ordered(from), 0
  return function()
    while position < #keys do
      position = position + 1
      local value = rawget(from, keys[position])
      if value ~= nil then return keys[position], value end
    end
  end, from, nil
end

local function is_outside(list, position)
  return type(list) == "table" and type(position) == "number" and (position < 1 or position > #list)
end

function table.insert(list, ...)
  if select("#", ...) > 1 and is_outside(list, (...)) then rawset(list, ...) else insert(list, ...) end
end

function table.remove(list, position)
  if not is_outside(list, position) then return (remove(list, position)) end
  return position < 1 and remove(list) or nil
end

local function less(left, right) return left < right end

-- A merge sort, which keeps ties in order and accepts a comparison with <=.
function table.sort(list, before)
  if type(list) ~= "table" then sort(list) end
  before = before or less
  local count, from, to, width = #list, list, {}, 1
  while width < count do
    for start = 1, count, 2 * width do
      local left, right = start, start + width
      local middle, last = right, right + width - 1 < count and right + width - 1 or count
      for index = start, last do
        if right <= last and (left >= middle or before(from[right], from[left])) then
          to[index], right = from[right], right + 1
        else
          to[index], left = from[left], left + 1
        end
      end
    end
    from, to, width = to, from == list and {} or from, 2 * width
  end
  for index = 1, count do list[index] = from[index] end
end

-- The names that 5.2 dropped

unpack, string.gfind = table.unpack, string.gmatch
function math.mod(left, right) return left % right end
function table.getn(list) return #list end
math.log10 = math.log10 or function(number) return math.log(number, 10) end

function table.maxn(list)
  local highest = 0
  for key in next, list do
    if type(key) == "number" and key > highest then highest = key end
  end
  return highest
end

-- Time, always in UTC

local time, date, clock = os.time, os.date, os.clock
os = { difftime = os.difftime }

function os.clock()
  notes.read_clock = true
  return clock()
end

function os.date(template, seconds)
  notes.read_clock = notes.read_clock or seconds == nil
  template = gsub(template or "%c", "%%(.?)", function(verb)
    return not find(verb, "[aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%%]") and "%%" .. verb
  end)
  return date(sub(template, 1, 1) == "!" and template or "!" .. template, seconds)
end

function os.time(fields)
  if fields == nil then
    notes.read_clock = true
    return time()
  end
  local function field(name, default)
    local value = plain_tonumber(fields[name] or "") or default
    if not value then fail("the date has no number for its " .. name, 3) end
    return truncated(value)
  end
  -- Counting years from March puts the leap day last.
  local months = field("year") * 12 + field("month") - 3
  local year = floor(months / 12)
  local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
  local days = year * 365 + leap_days + floor((153 * (months % 12) + 2) / 5) + field("day") - 719469
  return days * 86400 + field("hour", 12) * 3600 + field("min", 0) * 60 + field("sec", 0)
end

-- Output and errors

function print(...)
  if #(notes.printed or "") >= MAX_OUTPUT then return end
  local parts = { ... }
  for index = 1, select("#", ...) do parts[index] = text(parts[index]) end
  notes.printed = sub((notes.printed and notes.printed .. "\n" or "") .. concat(parts, "\t"), 1, MAX_OUTPUT)
end

function error(value, level)
  notes.raised = plain_tostring(value)
  fail(value, level == 0 and 0 or (level or 1) + 1)
end

function assert(holds, ...)
  if holds then return holds, ... end
  notes.raised = ... and plain_tostring((...))
  fail(... or "assertion failed!", 2)
end

local function noting_memory(protected)
  local function check(succeeded, ...)
    if not succeeded and ... == "not enough memory" then notes.out_of_memory = true end
    return succeeded, ...
  end
  return function(...) return check(protected(...)) end
end
pcall, xpcall, coroutine.resume = noting_memory(pcall), noting_memory(xpcall), noting_memory(coroutine.resume)

-- Sveltos's extras

local modules = { string = string, table = table, math = math, os = os, coroutine = coroutine }

local function module(name)
  modules[name] = modules[name] or host.module(name)
  return modules[name]
end

function require(name)
  if name == "runes" or name == "sprig" then fail("Fairlead does not offer the module " .. name .. " yet", 2) end
  return type(name) == "string" and name ~= "base64" and module(name)
    or fail("there is no module '" .. text(name) .. "'; there are json and strings", 2)
end

local function getter(get)
  return function(...)
    if select("#", ...) ~= 2 then return nil, "it takes exactly two arguments" end
    local from, key = ...
    if type(key) == "string" then return get(from, key) end
    return nil
  end
end

local function member(from, key)
  if type(from) == "table" then return from[key] end
  return nil
end

local function metadata(part)
  return getter(function(object, key)
    local value = member(member(member(object, "metadata"), part), key)
    return type(value) == "string" and value or nil
  end)
end
getLabel, getAnnotation, getResource = metadata("labels"), metadata("annotations"), getter(member)

local function base64(direction)
  return function(value)
    if type(value) ~= "string" or value == "" then return nil, "it takes a string that is not empty" end
    return module("base64")[direction](value)
  end
end
base64Encode, base64Decode = base64("encode"), base64("decode")

-- The call

-- A table that is met again is not walked again, or a small result could take for ever.
local function height(value, depth, known)
  local tallest = known[value]
  if not tallest and depth <= MAX_DEPTH then
    tallest = 1
    for _, inner in next, value do
      if type(inner) == "table" then
        local above = height(inner, depth + 1, known) + 1
        if above > tallest then tallest = above end
      end
    end
    known[value] = tallest
  end
  if not tallest or depth + tallest - 1 > MAX_DEPTH then
    fail("the result holds itself, or nests more than " .. MAX_DEPTH .. " deep", 0)
  end
  return tallest
end

function notes.run(chunk, name, input)
  chunk(joiner)
  rawset(globals, name, input)
  local evaluate = rawget(globals, "evaluate")
  if type(evaluate) ~= "function" then fail("the script must define a global function named evaluate", 0) end
  local result = evaluate(input)
  if type(result) == "table" then height(result, 1, {}) end
  return result
end

return notes
