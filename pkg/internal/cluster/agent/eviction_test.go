package agent

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/test/rig"
)

func parsePod(t *testing.T, text string) (p corev1.Pod) {
	t.Helper()
	rig.Must(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), &p))
	return p
}

const (
	ofJob  = "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, controller: true}]}, "
	onDisk = "spec: {volumes: [{emptyDir: {}}]}, "
)

func TestWhatADrainDoesWithEachPod(t *testing.T) {
	now := time.Date(2026, 1, 1, 1, 0, 0, 0, time.UTC)
	options := DrainOptions{}.with(member.Drain{WaitFor: &metav1.LabelSelector{MatchLabels: map[string]string{"job": "training"}}})
	marked := func(annotation string) string {
		return "metadata: {annotations: {" + annotation + `}}, status: {startTime: "2026-01-01T00:00:00Z"}`
	}
	const evicts, waits, leaves = "1 0", "0 1", "0 0"
	for pod, want := range map[string]string{
		"metadata: {labels: {job: web}}":                                  evicts,
		"metadata: {labels: {job: training}}":                             waits,
		"metadata: {labels: {job: training}}, status: {phase: Succeeded}": leaves,

		marked(safeToEvict + `: "false"`):          waits,
		marked(safeToEvict + `: "true"`):           evicts,
		marked(doNotEvict + `: "true"`):            waits,
		marked(cluster.DoNotDisrupt + `: "true"`):  waits,
		marked(cluster.DoNotDisrupt + `: "false"`): evicts,
		marked(cluster.DoNotDisrupt + ": 2h"):      waits,
		marked(cluster.DoNotDisrupt + ": 30m"):     evicts,

		ofJob + onDisk + "status: {phase: Running}": waits,
		ofJob + onDisk + "status: {phase: Pending}": evicts,
		ofJob + onDisk + "status: {phase: Failed}":  leaves,
		ofJob + "status: {phase: Running}":          evicts,
		onDisk + "status: {phase: Running}":         evicts,

		ofJob + onDisk + "status: {phase: Pending, initContainerStatuses: [{state: {running: {}}}]}": waits,
		ofJob + "spec: {volumes: [{emptyDir: {medium: Memory}}]}, status: {phase: Running}":          evicts,
	} {
		s := options.sort([]corev1.Pod{parsePod(t, pod)}, now)
		rig.Equal(t, "evicted and awaited of "+pod, fmt.Sprint(len(s.evict), len(s.await)), want)
	}
}

func TestAPoolsFieldBeatsTheAgentsFlag(t *testing.T) {
	job := parsePod(t, ofJob+onDisk+"status: {phase: Running}")
	describe := func(o DrainOptions) string {
		return fmt.Sprintf("%s force=%t emptyDir=%t job=%t", o.Timeout, o.Force, o.DeleteEmptyDirData, o.protection(job, time.Time{}) == "")
	}
	flags := DrainOptions{Timeout: time.Minute, Force: true, DeleteEmptyDirData: true, DeleteJobData: true}
	rig.Equal(t, "flags alone", describe(flags.with(member.Drain{})), "1m0s force=true emptyDir=true job=true")
	careful := member.Drain{Timeout: &metav1.Duration{Duration: time.Hour}, Force: new(false), DeleteEmptyDirData: new(false)}
	rig.Equal(t, "a careful pool", describe(flags.with(careful)), "1h0m0s force=false emptyDir=true job=false")
	bold := member.Drain{Force: new(true), DeleteEmptyDirData: new(true)}
	rig.Equal(t, "a bold pool", describe(DrainOptions{}.with(bold)), "0s force=true emptyDir=true job=true")
}

func TestOnlyOurOwnAnnotationsForAutoscalersAreTakenBack(t *testing.T) {
	for _, theirs := range []map[string]string{{}, {cluster.DoNotDisrupt: "true"}, {cluster.ScaleDownDisabled: "false"}} {
		a := newAgent(t, theirs)
		_, err := a.client.Apply(t.Context(), cluster.BlockScaleDown(nodeOf(t, a)))
		rig.Must(t, err)
		rig.Equal(t, "the annotations, with our list", len(nodeOf(t, a).Annotations), 3)
		rig.Equal(t, "a second drain writes nothing", cluster.BlockScaleDown(nodeOf(t, a)) == nil, true)
		rig.Must(t, a.Undrain(t.Context()))
		rig.Equal(t, "the annotations afterwards", fmt.Sprint(nodeOf(t, a).Annotations), fmt.Sprint(theirs))
	}
}
