-- The module "strings": the functions of Go's package, with its 0-based byte indexes. A rune is a code point.

local unicode = ...
local find, sub, byte, rep, concat = string.find, string.sub, string.byte, string.rep, table.concat
local strings = {}

-- Yields each rune with the positions of its first and last byte.
local function runes(s)
  local first = 1
  return function()
    local rune = byte(s, first)
    if not rune then return nil end
    local at, length = first, rune >= 0xF0 and 4 or rune >= 0xE0 and 3 or rune >= 0xC2 and 2 or 1
    if rune >= 0x80 then
      rune = length > 1 and rune % 2 ^ (7 - length) or 0xFFFD
      for offset = 1, length - 1 do
        local tail = byte(s, at + offset) or 0
        if tail < 0x80 or tail > 0xBF then
          rune, length = 0xFFFD, 1
          break
        end
        rune = rune * 64 + tail - 0x80
      end
    end
    first = at + length
    return rune, at, first - 1
  end
end

local function among(set)
  local members = {}
  for rune in runes(set) do members[rune] = true end
  return function(rune) return members[rune] end
end

function strings.Compare(a, b) return a == b and 0 or a < b and -1 or 1 end
function strings.HasPrefix(s, prefix) return sub(s, 1, #prefix) == prefix end
function strings.HasSuffix(s, suffix) return suffix == "" or sub(s, -#suffix) == suffix end
function strings.Join(list, separator) return concat(list, separator) end
function strings.Repeat(s, count) return rep(s, count) end

function strings.Index(s, part) return (find(s, part, 1, true) or 0) - 1 end

function strings.LastIndex(s, part)
  local from_end = find(s:reverse(), part:reverse(), 1, true)
  return from_end and #s - #part - from_end + 1 or -1
end

function strings.IndexFunc(s, test)
  for rune, first in runes(s) do
    if test(rune) then return first - 1 end
  end
  return -1
end

function strings.LastIndexFunc(s, test)
  local found = -1
  for rune, first in runes(s) do
    if test(rune) then found = first - 1 end
  end
  return found
end

local function encoded(code, encode) return type(code) == "number" and encode(code) or code end
function strings.IndexAny(s, set) return strings.IndexFunc(s, among(set)) end
function strings.LastIndexAny(s, set) return strings.LastIndexFunc(s, among(set)) end
function strings.IndexByte(s, code) return strings.Index(s, encoded(code, string.char)) end
function strings.LastIndexByte(s, code) return strings.LastIndex(s, encoded(code, string.char)) end
function strings.IndexRune(s, code) return strings.Index(s, encoded(code, unicode.text)) end

for _, variant in ipairs({ "", "Any", "Func", "Rune" }) do
  local index = strings["Index" .. variant]
  strings["Contains" .. variant] = function(s, what) return index(s, what) >= 0 end
end

local function split(s, separator, limit, kept)
  local parts, from = {}, 1
  if limit == 0 then return parts end
  if separator == "" then
    for _, first, last in runes(s) do
      parts[#parts + 1] = sub(s, first, #parts + 1 == limit and -1 or last)
      if #parts == limit then break end
    end
    return parts
  end
  while #parts + 1 ~= limit do
    local first, last = find(s, separator, from, true)
    if not first then break end
    parts[#parts + 1], from = sub(s, from, kept and last or first - 1), last + 1
  end
  parts[#parts + 1] = sub(s, from)
  return parts
end

function strings.Split(s, separator) return split(s, separator, -1) end
function strings.SplitN(s, separator, limit) return split(s, separator, limit) end
function strings.SplitAfter(s, separator) return split(s, separator, -1, true) end
function strings.SplitAfterN(s, separator, limit) return split(s, separator, limit, true) end
function strings.Count(s, part) return #split(s, part, -1) + (part == "" and 1 or -1) end

function strings.Replace(s, old, new, count)
  if count == 0 then return s end
  if old ~= "" then return concat(split(s, old, count < 0 and -1 or count + 1), new) end
  local parts = split(s, "", count)
  local reaches_end = #parts > 0 and (count < 0 or count > #parts)
  return new .. concat(parts, new) .. (reaches_end and new or "")
end

function strings.ReplaceAll(s, old, new) return strings.Replace(s, old, new, -1) end

function strings.FieldsFunc(s, is_gap)
  local fields, from = {}, nil
  for rune, first in runes(s) do
    if not is_gap(rune) then
      from = from or first
    elseif from then
      fields[#fields + 1], from = sub(s, from, first - 1), nil
    end
  end
  fields[#fields + 1] = from and sub(s, from)
  return fields
end

function strings.Fields(s) return strings.FieldsFunc(s, unicode.is_space) end

function strings.Map(change, s)
  local parts = {}
  for rune in runes(s) do
    rune = change(rune)
    parts[#parts + 1] = rune >= 0 and unicode.text(rune) or nil
  end
  return concat(parts)
end

function strings.ToUpper(s) return strings.Map(unicode.upper, s) end
function strings.ToLower(s) return strings.Map(unicode.lower, s) end
strings.ToTitle = strings.ToUpper
function strings.EqualFold(a, b) return strings.ToLower(strings.ToUpper(a)) == strings.ToLower(strings.ToUpper(b)) end

function strings.Title(s)
  local in_word = false
  return strings.Map(function(rune)
    local starts = not in_word
    in_word = unicode.is_word(rune)
    return starts and unicode.upper(rune) or rune
  end, s)
end

function strings.TrimLeftFunc(s, test)
  local kept = strings.IndexFunc(s, function(rune) return not test(rune) end)
  return kept < 0 and "" or sub(s, kept + 1)
end

function strings.TrimRightFunc(s, test)
  local kept = 0
  for rune, _, last in runes(s) do
    if not test(rune) then kept = last end
  end
  return sub(s, 1, kept)
end

function strings.TrimFunc(s, test) return strings.TrimRightFunc(strings.TrimLeftFunc(s, test), test) end
function strings.TrimLeft(s, set) return strings.TrimLeftFunc(s, among(set)) end
function strings.TrimRight(s, set) return strings.TrimRightFunc(s, among(set)) end
function strings.Trim(s, set) return strings.TrimFunc(s, among(set)) end
function strings.TrimSpace(s) return strings.TrimFunc(s, unicode.is_space) end
function strings.TrimPrefix(s, prefix) return strings.CutPrefix(s, prefix).after end
function strings.TrimSuffix(s, suffix) return strings.CutSuffix(s, suffix).before end

function strings.Cut(s, separator)
  local first, last = find(s, separator, 1, true)
  return { before = first and sub(s, 1, first - 1) or s, after = first and sub(s, last + 1) or "", found = first ~= nil }
end

function strings.CutPrefix(s, prefix)
  local found = strings.HasPrefix(s, prefix)
  return { after = found and sub(s, #prefix + 1) or s, found = found }
end

function strings.CutSuffix(s, suffix)
  local found = strings.HasSuffix(s, suffix)
  return { before = found and sub(s, 1, #s - #suffix) or s, found = found }
end

return strings
