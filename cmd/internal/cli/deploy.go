package cli

import "github.com/spf13/cobra"

func deployCommand() *cobra.Command { return &cobra.Command{Use: "deploy"} }
