// Command worker runs the closures of a coordinator.
package main

import (
	"os"

	"github.com/muster/muster/cmd/internal/cli"
)

func main() { os.Exit(cli.Execute(cli.Worker(), os.Args[1:])) }
