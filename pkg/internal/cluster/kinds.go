package cluster

import "k8s.io/apimachinery/pkg/runtime/schema"

// The names of the kinds that the controller writes.
const (
	KindConfig = "MachineConfig"
	KindPool   = "MachineConfigPool"
)

// The custom kinds.
var (
	MachineConfigs        = schema.GroupVersionResource{Group: "machineconfiguration.openshift.io", Version: "v1", Resource: "machineconfigs"}
	Pools                 = schema.GroupVersionResource{Group: "machineconfiguration.openshift.io", Version: "v1", Resource: "machineconfigpools"}
	Policies              = schema.GroupVersionResource{Group: "mcagent.io", Version: "v1", Resource: "policies"}
	MachineConfigurations = schema.GroupVersionResource{Group: "operator.openshift.io", Version: "v1", Resource: "machineconfigurations"}
)
