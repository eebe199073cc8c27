package deploy

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/launch/setting"
)

const (
	// tmpFolder is where a pod's workers unpack data, and where models pass through.
	tmpFolder      = "/tmp"
	defaultTmpSize = "4G"
	// logsMiB is what a pod asks of its machine's disk when tmpFolder is elsewhere.
	logsMiB = 256
)

// SharesTmp reports whether a claim of the user's is mounted at the pods' tmpFolder.
func (p *plan) SharesTmp() bool {
	return slices.ContainsFunc(p.Mounts, func(m mount) bool { return m.Path == tmpFolder })
}

// EphemeralMiB is a request and not a limit, which would have the pod evicted although its machine has room.
func (p *plan) EphemeralMiB() int {
	if p.SharesTmp() || p.TmpClass != "" {
		return logsMiB
	}
	return p.TmpMiB
}

func (p *plan) readTmp() (err error) {
	if p.SharesTmp() && (p.TmpSize != "" || p.TmpClass != "") {
		return setting.Invalid("--volume: with a claim at %s, --tmp-size and --tmp-class would do nothing", tmpFolder)
	}
	p.TmpMiB, err = mebibytes("tmp-size", cmp.Or(p.TmpSize, defaultTmpSize))
	return cmp.Or(err, match("tmp-class", p.TmpClass, objectName, "the name of a StorageClass"))
}
