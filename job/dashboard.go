package job

import "net"

// observer keeps a coordinator's history and serves its dashboard.
type observer struct{}

// checkDashboard is part of Validate.
func (c Config) checkDashboard() error { return nil }

// listenForDashboard returns nil if the dashboard is off. A supervisor calls it once for all its coordinators.
func (p *process) listenForDashboard() (*net.TCPListener, error) { return nil, nil }

// observe is called once the generation is claimed, before the leader has a hub. It owns the listener, which may be nil.
func (l *leader) observe(_ *net.TCPListener) *observer { return &observer{} }

// note takes an event of the hub. It is called under the hub's lock, and must not block.
func (o *observer) note(_, _ string) {}

// end is given how the coordinator ends, after the last status has been written. With errFenced it must write nothing more.
func (o *observer) end(_ error) {}
