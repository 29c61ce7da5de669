# Health checks, as a patch for Argo CD's ConfigMap `argocd-cm`. See docs/gitops.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.Secret: &rotation |
    local state = (obj.metadata.annotations or {})["lanyard.dev/rotation"]
    if state == nil or state == "Complete" then
      return {status = "Healthy"}
    elseif state == "Failed" then
      return {status = "Degraded", message = "A workload did not roll out on this content. `lanyard rotation` names it."}
    end
    return {status = "Progressing", message = "Not every workload runs on this content yet."}
  resource.customizations.health.ConfigMap: *rotation

  resource.customizations.health.lanyard.dev_Tracker: &definition |
    -- These end when something else arrives, which the same sync may bring.
    local passing = {KindNotInstalled = true, NoReconciler = true, UnknownPolicy = true, WatchFailed = true}
    local status = obj.status or {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" and status.observedGeneration == obj.metadata.generation then
        local health = "Degraded"
        if condition.status == "True" then
          health = "Healthy"
        elseif passing[condition.reason] then
          health = "Progressing"
        end
        return {status = health, message = condition.message}
      end
    end
    return {status = "Progressing", message = "Lanyard has not seen this version yet."}
  resource.customizations.health.lanyard.dev_AdmissionPolicy: *definition
  resource.customizations.health.lanyard.dev_PolicyException: *definition
