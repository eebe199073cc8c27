package launch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"syscall"

	"go.uber.org/zap"

	"github.com/muster/muster/internal/pb"
)

func (s *supervisor) scale(content []byte) {
	if s.stopping != nil {
		return
	}
	var wanted size
	unreadable := json.Unmarshal(content, &wanted)
	resized, refused := wanted.applyTo(s.config.Cluster)
	if err := cmp.Or(unreadable, refused); err != nil {
		s.log.Warn("a request to scale was refused", zap.Error(err))
		return
	}
	s.config.Cluster = resized
	s.log.Info("resizing", zap.Int("workers", resized.Workers), zap.Int("ps", resized.Servers))
	s.resize()
}

// resize adds and retires members to fit the configuration. A server that is told to stop hands its partitions over first.
func (s *supervisor) resize() {
	s.members = slices.DeleteFunc(s.members, func(member *member) bool { return member.retired && member.child == nil })
	for role, wanted := range map[string]int{pb.RoleServer: s.config.Cluster.Servers, pb.RoleWorker: s.config.Cluster.Workers} {
		active := slices.DeleteFunc(slices.Clone(s.members), func(member *member) bool { return member.role != role || member.retired })
		for i := len(active); i < wanted; i++ {
			s.addMember(role, fmt.Sprint(role, "-", i))
		}
		for _, member := range active[min(wanted, len(active)):] {
			member.retired = true
			if member.child != nil {
				member.child.signal(syscall.SIGTERM)
			}
		}
	}
}
