// Command mcagent keeps a Linux host on its declared machine config.
package main

import (
	"os"

	"github.com/mcagent/mcagent/pkg/cli"
)

func main() {
	os.Exit(cli.Main())
}
