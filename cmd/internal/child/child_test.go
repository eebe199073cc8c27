package child

import (
	"testing"

	"github.com/muster/muster/cmd/internal/serve"
	"github.com/muster/muster/internal/testing/testkit"
)

func TestAChildDoesNotGetTheUsersToken(t *testing.T) {
	t.Setenv(serve.TokenVariable, "the token of another server")
	p := testkit.Must(Start(t.TempDir(), "log", "sh", "-c", `printf '<%s>' "$`+serve.TokenVariable+`"`))
	<-p.ended
	if got := p.Output(); got != "<>" {
		t.Errorf("the child has the token %s", got)
	}
}
