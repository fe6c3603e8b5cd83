-- A Wireshark dissector for Sluice's frames, which docs/protocol.md describes.
--
--   tshark -X lua_script:/usr/share/sluice/sluice.lua -r FILE
--
-- or copy it to ~/.local/lib/wireshark/plugins. It takes UDP port 7733, and frames on any other port whose
-- checksum is right.
local sluice = Proto("sluice", "Sluice")
local wire_version = 2

-- A layout lists {name, bytes}, and then perhaps how to show the field.
local id, address = "id", "address"
local header = {
  {"checksum", 4, id}, {"version", 1}, {"flags", 1, id}, {"engine", 1}, {"source_engine", 1},
  {"path_and_epoch", 1, id}, {"connection", 8, id}, {"number", 8},
}
-- What stands in the place of some of those in a sealed frame.
local sealed_data_header = {{"nonce", 4, id}, table.unpack(header, 2)}
local sealed_control_header = {table.unpack(header, 1, 6)}
table.insert(sealed_control_header, {"salt", 16})
local seal = {{"tag", 16}, rest = "ciphertext"}
local chunks = {
  {name = "ack", {"largest", 8}, {"delay_us", 2}, {"lag_us", 2}, {"marks", 2}, {"tick", 2}, {"opens", 4},
   repeated = {{"below", 4}, {"count", 4}}},
  {name = "ping", rest = "padding"},
  {name = "open", {"source", 8, id}, {"from", 8, id}, {"to", 8, id}, {"proof", 8, id}, {"serial", 4}},
  {name = "credit", {"channel", 8, id}, {"source", 8, id}, {"granted", 8}, {"forfeited", 8}, {"wanted", 8},
   {"recall", 1}},
  {name = "close", {"channel", 8, id}, {"cause", 1}, {"opens", 4}},
  {name = "stream", {"channel", 8, id}, {"offset", 8}, rest = "data"},
  {name = "bulk", {"channel_index", 4}, {"sink", 8, id}, {"offset", 8}, rest = "data"},
  {name = "hello", {"from", 8, id}, {"to", 8, id}, {"id", 8, id}, {"echo", 8, id}, {"serial", 8},
   {"challenge", 8, id}, {"confirmed", 1}, {"flow", 1}, {"sent_on", 1},
   repeated = {{"ip", 4, address}, {"port", 2}, {"prefix", 1}, {"network", 1}, {"frame_size", 2},
               {"receive_bytes", 4}}},
  {name = "reset", {"from", 8, id}, {"senders_id", 8, id}, {"receivers_id", 8, id}, {"cause", 1},
   repeated = {{"ip", 4, address}, {"port", 2}, {"engine", 1}}},
  {name = "lookup", {"nonce", 8, id}, {"token", 8, id}, {"flow", 1}, {"port", 2}, {"padding", 29},
   rest = "name"},
  {name = "found", {"nonce", 8, id}, {"error", 1}, rest = "address"},
  {name = "pair", {"step", 1}, {"serial", 8}, {"placed", 8}, {"name", 40}},
  {name = "refusal", {"salt", 16}, {"generation", 4}},
}

local fields = {}
local function declare(field)
  fields[#fields + 1] = field
  return field
end

local integers = {[1] = ProtoField.uint8, [2] = ProtoField.uint16, [4] = ProtoField.uint32, [8] = ProtoField.uint64}

local function declare_layout(prefix, layout)
  layout.size = 0
  for _, entry in ipairs(layout) do
    local name, bytes, shown = entry[1], entry[2], entry[3]
    if entry.field then -- another layout has it too
    elseif shown == address then
      entry.field = declare(ProtoField.ipv4(prefix .. name, name))
    elseif integers[bytes] then
      entry.field = declare(integers[bytes](prefix .. name, name, shown == id and base.HEX or base.DEC))
    else
      entry.field = declare(ProtoField.bytes(prefix .. name, name))
    end
    layout.size = layout.size + bytes
  end
  if layout.repeated then declare_layout(prefix, layout.repeated) end
  if layout.rest then
    local kind = layout.rest == "name" and ProtoField.string or ProtoField.bytes
    layout.rest_field = declare(kind(prefix .. layout.rest, layout.rest))
  end
end

for _, layout in ipairs({header, sealed_data_header, sealed_control_header, seal}) do
  declare_layout("sluice.", layout)
end
for _, chunk in ipairs(chunks) do
  chunk.field = declare(ProtoField.none("sluice." .. chunk.name, chunk.name))
  declare_layout("sluice." .. chunk.name .. ".", chunk)
end
local path = declare(ProtoField.uint8("sluice.path", "path", base.DEC, nil, 0x0f))
local epoch = declare(ProtoField.uint8("sluice.epoch", "key epoch", base.DEC, nil, 0xf0))
local sealed = declare(ProtoField.none("sluice.sealed", "sealed"))
local padding = declare(ProtoField.none("sluice.padding", "padding"))
local unknown = declare(ProtoField.bytes("sluice.unknown", "from a later version"))
sluice.fields = fields

local damaged = ProtoExpert.new("sluice.damaged", "Wrong checksum", expert.group.CHECKSUM, expert.severity.ERROR)
local malformed = ProtoExpert.new("sluice.malformed", "Too short", expert.group.MALFORMED, expert.severity.ERROR)
sluice.experts = {damaged, malformed}

local crc_table = {}
for byte = 0, 255 do
  local crc = byte
  for _ = 1, 8 do crc = bit.bxor(bit.rshift(crc, 1), bit.band(crc, 1) == 1 and 0x82f63b78 or 0) end
  crc_table[byte] = crc
end

local function checksum_is_right(frame)
  local bytes, crc = frame:raw(4), 0xffffffff
  for at = 1, #bytes do
    crc = bit.bxor(bit.rshift(crc, 8), crc_table[bit.band(bit.bxor(crc, bytes:byte(at)), 0xff)])
  end
  return bit.bnot(crc) % 0x100000000 == frame(0, 4):le_uint()
end

-- Shows the fields that end by `limit`, and returns where the layout ends.
local function show(layout, frame, at, limit, tree)
  for _, entry in ipairs(layout) do
    if at + entry[2] <= limit then tree:add_le(entry.field, frame(at, entry[2])) end
    at = at + entry[2]
  end
  return at
end

local function show_chunk(chunk, frame, at, limit, tree)
  at = show(chunk, frame, at, limit, tree)
  while chunk.repeated and at + chunk.repeated.size <= limit do at = show(chunk.repeated, frame, at, limit, tree) end
  if at < limit then tree:add(chunk.rest_field or unknown, frame(at, limit - at)) end
end

-- Returns the chunks' names. A capture may hold only the start of a frame.
local function show_chunks(frame, tree)
  local names, at = {}, header.size
  while at < frame:len() do
    local kind = frame(at, 1):uint()
    if kind == 0 then
      tree:add(padding, frame(at))
      break
    end
    if at + 3 > frame:len() then break end
    local size, chunk = frame(at + 1, 2):le_uint(), chunks[kind]
    local limit = math.min(at + 3 + size, frame:len())
    local item = tree:add(chunk and chunk.field or unknown, frame(at, limit - at))
    if at + 3 + size > frame:reported_len() or (chunk and size < chunk.size) then
      item:add_proto_expert_info(malformed)
    end
    if chunk then show_chunk(chunk, frame, at + 3, limit, item) end
    names[#names + 1] = chunk and chunk.name or "kind " .. kind
    at = at + 3 + size
  end
  return table.concat(names, ", ")
end

local function is_ours(frame) return frame:len() >= header.size and frame(4, 1):uint() == wire_version end

function sluice.dissector(frame, packet, root)
  if not is_ours(frame) then return 0 end
  packet.cols.protocol = "Sluice"
  local tree = root:add(sluice, frame())
  local flags = frame(5, 1):uint()
  local is_control, is_sealed = bit.band(flags, 1) ~= 0, bit.band(flags, 8) ~= 0
  local layout = not is_sealed and header or is_control and sealed_control_header or sealed_data_header
  show(layout, frame, 0, header.size, tree)
  tree:add(path, frame(8, 1))
  tree:add(epoch, frame(8, 1))
  local has_checksum = (is_control or not is_sealed) and frame:len() == frame:reported_len()
  if has_checksum and not checksum_is_right(frame) then tree:add_proto_expert_info(damaged) end
  if is_sealed and frame:len() > header.size then
    show_chunk(seal, frame, header.size, frame:len(), tree:add(sealed, frame(header.size)))
  end
  if is_sealed and frame:reported_len() < header.size + seal.size then tree:add_proto_expert_info(malformed) end
  local number = is_control and "" or "#" .. tostring(frame(17, 8):le_uint64()) .. " "
  packet.cols.info = number .. (is_sealed and (is_control and "sealed control" or "sealed") or show_chunks(frame, tree))
  return frame:len()
end

DissectorTable.get("udp.port"):add(7733, sluice)
sluice:register_heuristic("udp", function(frame, packet, root)
  if not (is_ours(frame) and checksum_is_right(frame)) then return false end
  packet.conversation = sluice -- for its later frames, which may be sealed or cut short
  return sluice.dissector(frame, packet, root) > 0
end)
