package trust

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const (
	userSecretName = "secret"
	// MaxSecret is the most bytes of a secret, so that it fits any pipe.
	MaxSecret = 4 << 10
)

// UserSecret returns the secret of the user that this process runs as, and makes it on first use.
// It outlives every job, so show others only what a one-way function has derived from it.
func UserSecret() ([]byte, error) {
	secret, _, err := FindUserSecret()
	return secret, err
}

// FindUserSecret is UserSecret, and also returns the path of the file.
func FindUserSecret() (secret []byte, path string, err error) {
	return firstSecret(userFolders())
}

// userFolders lists where the secret may be kept, best first. The account's own home serves a process whose HOME
// is unset or another user's, and the temporary folder serves an account that has no home or cannot write there.
func userFolders() []string {
	var folders []string
	if config, err := os.UserConfigDir(); err == nil && filepath.IsAbs(config) {
		folders = append(folders, filepath.Join(config, "muster"))
	}
	uid := strconv.Itoa(os.Geteuid())
	if account, err := user.LookupId(uid); err == nil && filepath.IsAbs(account.HomeDir) {
		config := ".config"
		if runtime.GOOS == "darwin" {
			config = "Library/Application Support"
		}
		folders = append(folders, filepath.Join(account.HomeDir, config, "muster"))
	}
	if temporary, err := filepath.Abs(os.TempDir()); err == nil {
		folders = append(folders, filepath.Join(temporary, "muster-secret-"+uid))
	}
	return slices.Compact(folders)
}

// firstSecret returns the secret in the first folder that can keep one private. All of a user's processes skip the same folders.
func firstSecret(folders []string) (secret []byte, path string, err error) {
	var reasons []string
	for _, folder := range folders {
		secret, err := secretIn(folder)
		if err == nil {
			return secret, filepath.Join(folder, userSecretName), nil
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", folder, err))
	}
	return nil, "", fmt.Errorf("no folder can keep this user's secret from other users (%s)", strings.Join(reasons, "; "))
}

func secretIn(folder string) ([]byte, error) {
	root, err := openPrivateFolder(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	secret, err := readPrivateSecret(root)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	if err := createSecret(root); err != nil {
		return nil, err
	}
	return readPrivateSecret(root)
}

// openPrivateFolder makes the folder if need be. It checks what it has opened, so the folder cannot be swapped after the check.
func openPrivateFolder(folder string) (*os.Root, error) {
	if err := checkAncestor(folder); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	entry, err := os.Lstat(folder)
	if err != nil {
		return nil, err
	}
	if !isOwn(entry) {
		return nil, errors.New("it belongs to another user")
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	if err == nil && (!isOwn(opened) || opened.Mode().Perm()&0o022 != 0) {
		err = errors.New("another user can write to it")
	}
	if err != nil {
		root.Close()
		return nil, err
	}
	return root, nil
}

// checkAncestor refuses a folder whose nearest existing ancestor is another user's, unless that is shared as /tmp is.
// Otherwise root, run by sudo with HOME unchanged, would leave folders in that home which their owner cannot enter.
func checkAncestor(folder string) error {
	ancestor := filepath.Dir(folder)
	info, err := os.Stat(ancestor)
	switch {
	case errors.Is(err, fs.ErrNotExist) && ancestor != folder:
		return checkAncestor(ancestor)
	case err != nil:
		return err
	case !isOwn(info) && info.Mode().Perm()&0o002 == 0:
		return fmt.Errorf("%s belongs to another user", ancestor)
	}
	return nil
}

func readPrivateSecret(root *os.Root) ([]byte, error) {
	// O_NONBLOCK keeps a named pipe from holding the process up.
	file, err := root.OpenFile(userSecretName, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("its secret is not a plain file")
	case !isOwn(info):
		return nil, errors.New("its secret belongs to another user")
	case info.Mode().Perm()&0o077 != 0:
		return nil, errors.New("its secret is open to other users: remove that file, and a new one is made")
	}
	text, err := io.ReadAll(io.LimitReader(file, MaxSecret+1))
	if err != nil {
		return nil, err
	}
	secret := bytes.TrimSpace(text)
	if len(secret) < MinSecret || len(text) > MaxSecret {
		return nil, errors.New("its secret is damaged: remove that file, and a new one is made")
	}
	return secret, nil
}

// createSecret links a finished file into place. Of several processes that start at once, one wins and the others read its secret.
func createSecret(root *os.Root) error {
	draft := userSecretName + "." + rand.Text()
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = root.Remove(draft) }()
	_, err = file.WriteString(rand.Text() + rand.Text() + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := root.Link(draft, userSecretName); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func isOwn(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}
