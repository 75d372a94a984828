# Argo CD's health checks for MachineConfigPool and MachineConfig. Add them to its settings:
#   kubectl --namespace argocd patch configmap argocd-cm --patch-file templates/argocd/health.yaml
data:
  resource.customizations.health.machineconfiguration.openshift.io_MachineConfigPool: &check |
    -- The controller reports nothing on a render, which is never in Git.
    if obj.metadata.labels ~= nil and obj.metadata.labels["mcagent.io/pool"] ~= nil then
      return {status = "Healthy", message = "a rendered config"}
    end
    -- These waits end when someone says so, or when a window opens.
    local suspended = {PoolPaused = true, NodePaused = true, NodeOnHold = true, AwaitsApproval = true, WindowClosed = true}
    local health = {Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded"}
    if obj.status ~= nil and obj.status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(obj.status.conditions or {}) do
        if condition.status == "True" and health[condition.type] ~= nil then
          if condition.type == "Reconciling" and suspended[condition.reason] then
            return {status = "Suspended", message = condition.message}
          end
          return {status = health[condition.type], message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "the controller has yet to see the latest change"}
  resource.customizations.health.machineconfiguration.openshift.io_MachineConfig: *check
