-- The health of an EvalRun, an EvalSuite or an EvalSLO. It needs none of Lua's libraries, which Argo CD turns off.
local status = obj.status or {}

-- A verdict on an earlier spec says nothing about this one.
if status.observedGeneration == nil or status.observedGeneration ~= obj.metadata.generation then
  local message = "Waiting for the operator to see this spec. If that lasts, run `evalplane doctor`."
  return { status = "Progressing", message = message }
end

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local ready = conditions.Ready
if ready == nil then
  return { status = "Progressing", message = "Waiting for the operator." }
end

local health = "Progressing"
if conditions.Stalled ~= nil and conditions.Stalled.status == "True" then
  health = "Degraded"
elseif ready.status == "True" then
  health = "Healthy"
elseif ready.reason == "Suspended" then
  health = "Suspended"
end
return { status = health, message = ready.reason .. ": " .. (ready.message or "") }
