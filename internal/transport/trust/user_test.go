package trust

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func TestRolesThatStartAtOnceMakeOnePrivateSecret(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	secrets := make([][]byte, 16)
	var roles sync.WaitGroup
	for i := range secrets {
		roles.Go(func() {
			var err error
			if secrets[i], err = UserSecret(); err != nil {
				t.Error(err)
			}
		})
	}
	roles.Wait()
	kept, path, err := FindUserSecret()
	if err != nil || !strings.HasPrefix(path, home) || len(kept) < 32 {
		t.Fatalf("the secret has %d bytes and is in %q: %v", len(kept), path, err)
	}
	for i, secret := range secrets {
		if !bytes.Equal(secret, kept) {
			t.Errorf("role %d got another secret", i)
		}
	}
	for name, want := range map[string]os.FileMode{path: 0o600, filepath.Dir(path): 0o700} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s should have mode %v: %v, %v", name, want, info, err)
		}
	}
	if entries, err := os.ReadDir(filepath.Dir(path)); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v: %v", entries, err)
	}
}

func TestASecretThatOthersMayKnowIsNeverUsed(t *testing.T) {
	const otherUser = 54321
	cases := []struct {
		name, reason string
		needsRoot    bool
		spoil        func(folder, file string) error
	}{
		{"readable by the group", "open to other users", false, func(_, file string) error { return os.Chmod(file, 0o640) }},
		{"writable by all", "open to other users", false, func(_, file string) error { return os.Chmod(file, 0o602) }},
		{"in an open folder", "can write to it", false, func(folder, _ string) error { return os.Chmod(folder, 0o777) }},
		{"empty", "damaged", false, func(_, file string) error { return os.Truncate(file, 0) }},
		{"huge", "damaged", false, func(_, file string) error { return os.Truncate(file, 1<<20) }},
		{"a pipe", "not a plain file", false, func(_, file string) error {
			return errors.Join(os.Remove(file), syscall.Mkfifo(file, 0o600))
		}},
		{"another user's file", "another user", true, func(_, file string) error { return os.Chown(file, otherUser, otherUser) }},
		{"another user's folder", "another user", true, func(folder, _ string) error { return os.Chown(folder, otherUser, otherUser) }},
		{"another user's home", "another user", true, func(folder, _ string) error {
			return errors.Join(os.RemoveAll(folder), os.Chown(filepath.Dir(folder), otherUser, otherUser))
		}},
		{"another user's link", "another user", true, func(folder, _ string) error {
			return errors.Join(os.Rename(folder, folder+"2"), os.Symlink(folder+"2", folder), os.Lchown(folder, otherUser, otherUser))
		}},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if c.needsRoot && os.Geteuid() != 0 {
				t.Skip("only root can give a file to another user")
			}
			first, second := filepath.Join(t.TempDir(), "muster"), filepath.Join(t.TempDir(), "muster")
			known, file, err := firstSecret([]string{first})
			if err != nil {
				t.Fatal(err)
			}
			if err := c.spoil(first, file); err != nil {
				t.Fatal(err)
			}
			_, _, err = firstSecret([]string{first})
			if err == nil || !strings.Contains(err.Error(), c.reason) || !strings.Contains(err.Error(), first) {
				t.Errorf("with no other folder, got %v", err)
			}
			secret, path, err := firstSecret([]string{first, second})
			if err != nil || filepath.Dir(path) != second || bytes.Equal(secret, known) {
				t.Errorf("with another folder, got the secret in %q: %v", path, err)
			}
		})
	}
}
