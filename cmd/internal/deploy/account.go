package deploy

import (
	"os/user"
	"strconv"

	"github.com/muster/muster/internal/launch/setting"
)

// account is the user that supervisord runs the nodes as. Supervisord changes only their ids, and would leave them its own HOME and USER.
type account struct {
	Name string
	// Home is empty if this machine does not know it, or if supervisord's syntax could not carry it.
	Home string
}

func (p *plan) readAccount() error {
	if p.System != Supervisord || p.User == "" {
		return nil
	}
	lookUp := user.Lookup
	_, notNumber := strconv.Atoi(p.User)
	if notNumber == nil {
		lookUp = user.LookupId
	}
	p.Account.Name = p.User
	if found, err := lookUp(p.User); err == nil {
		p.Account.Name = found.Username
		if plain(found.HomeDir) {
			p.Account.Home = found.HomeDir
		}
	} else if notNumber == nil {
		return setting.Invalid("--user: this machine has no user %s, so give the name, by which its home folder is found", p.User)
	}
	return match("user", p.Account.Name, userName, "a user's name")
}

// Launcher is what goes before a node's command. Without a known home, it is a shell that looks that up where the node runs.
func (a account) Launcher() []string {
	if a.Name == "" || a.Home != "" {
		return nil
	}
	return []string{"/bin/sh", "-c", "HOME=~" + a.Name + ` exec "$0" "$@"`}
}
