package config

import "github.com/mcagent/mcagent/pkg/internal/document"

// Portable is a merged config in a form that another machine can resolve. Its local
// files are inside it. It can be marshalled as JSON.
type Portable struct {
	MachineConfig []byte `json:"machineConfig"`
	// PassedOver keeps the check that [Ignored] describes in force.
	PassedOver []document.Ignored `json:"passedOver,omitempty"`
}

// Portable returns c in that form.
func (c *Config) Portable() Portable {
	return Portable{MachineConfig: c.JSON(), PassedOver: c.ignored}
}

// Input returns the config as input of one fragment, which messages call name. It opens no file.
func (p Portable) Input(name string) (*Input, error) {
	in, err := Parse([]InputFile{{Name: name, Data: p.MachineConfig}}, LoadOptions{})
	if err != nil {
		return nil, err
	}
	in.ignored = p.PassedOver
	return in, nil
}
