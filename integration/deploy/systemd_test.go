//go:build linux && deploy

package deploy

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
)

func TestSystemd(t *testing.T) {
	isolated(t, []string{"systemd-analyze"}, func(s *site) {
		clicks := s.newTraining("clicks")
		program := s.write("100% of $HOME/muster", "")
		s.bind(s.binary, program)
		units := strings.Fields(clicks.deploy("systemd", "--write=units", "--user=daemon", "--program", program,
			"--cpus=2", "--memory=1G", "--env-from", s.write("50% more", ""), "--restart-exit-code=75"))
		verify := append([]string{"systemd-analyze", "verify", "--man=no"}, units...)
		// Much that is wrong only draws a warning.
		if remarks := s.run(verify...); len(units) != 4 || remarks != "" {
			t.Fatalf("systemd says of %v:\n%s", units, remarks)
		}

		// At this level it prints each unit as it has understood it, with words quoted for a shell and variables yet to be expanded.
		understood := s.run("env", "SYSTEMD_LOG_LEVEL=debug", "systemd-analyze", "verify", "--man=no", "units/clicks-coordinator.service")
		_, command, _ := strings.Cut(understood, "Command Line: ")
		command, _, _ = strings.Cut(command, "\n")
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$", `\$\$`, "\t", `\t`).Replace(clicks.out)
		testkit.WantText(s.T, "the coordinator's command", command,
			`100% of \$HOME/muster"`, `"--out=`+quoted+`"`, "--restart-exit-code=75")
		testkit.WantText(s.T, "the coordinator's unit", understood,
			"Restart: on-failure", "MemoryMax: 1073741824", "CPUQuotaPerSecSec: 2s", "EnvironmentFile: "+s.path("50% more"))
		testkit.WantText(s.T, "the coordinator's file", testkit.ReadText(s.path("units/clicks-coordinator.service")),
			"RestartForceExitStatus=75 130 143\n", "RestartPreventExitStatus=1 2\n")
	})
}
