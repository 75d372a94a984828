package plan_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// This example loads two configs and a policy, and plans the update from one
// config to the other without a host. Programs like it keep compiling from
// release to release.
func ExampleNew() {
	const butane = `
variant: fcos
version: 1.5.0
storage:
  files:
  - path: /etc/nginx/nginx.conf
    contents: {inline: "worker_processes %d;"}
---
apiVersion: mcagent.io/v1
kind: Policy
metadata: {name: web}
spec:
  rules:
  - {name: nginx, paths: [/etc/nginx], actions: [reload: nginx.service]}
`
	load := func(workers int) (*config.Input, *config.Resolved) {
		// The path "-" reads Stdin. Any other is a file or a directory.
		input, err := config.Load([]string{"-"}, config.LoadOptions{Stdin: strings.NewReader(fmt.Sprintf(butane, workers))})
		if err != nil {
			log.Fatal(err)
		}
		merged, err := input.Select()
		if err != nil {
			log.Fatal(err)
		}
		resolved, err := merged.Resolve(context.Background(), config.ResolveOptions{})
		if err != nil {
			log.Fatal(err)
		}
		return input, resolved
	}
	_, from := load(2)
	input, to := load(4)

	web, err := policy.Parse(input.Policies[0].File, input.Policies[0].Data)
	if err != nil {
		log.Fatal(err)
	}
	rules, err := policy.Compose("default", []*policy.Policy{web}, nil)
	if err != nil {
		log.Fatal(err)
	}
	facts, err := plan.Imagine(from)
	if err != nil {
		log.Fatal(err)
	}
	p, err := plan.New(plan.Input{From: from, To: to, Policy: rules, Facts: facts})
	if err != nil {
		log.Fatal(err)
	}

	for _, change := range p.Changes {
		fmt.Println(change.Op, change.Kind, change.Name, change.Details)
	}
	for _, action := range p.Actions {
		fmt.Println(action.Phase, action.Type, action.Unit, action.Reasons)
	}
	fmt.Println("disruption:", p.Disruption, "- rollback:", p.Rollback.Disruption)
	// Output:
	// modify file /etc/nginx/nginx.conf [contents]
	// activate reload nginx.service [file /etc/nginx/nginx.conf changed (rule nginx of web)]
	// disruption: reload - rollback: reload
}
