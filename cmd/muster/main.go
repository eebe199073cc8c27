// Command muster trains models on a local cluster, and inspects and uses them.
package main

import (
	"os"

	"github.com/muster/muster/cmd/internal/cli"
)

func main() { os.Exit(cli.Execute(cli.Muster(), os.Args[1:])) }
