package signer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git/signing"
)

// findKey gets the public key, where a program must be asked for it.
func (s *Server) findKey() (err error) {
	ctx := context.Background()
	switch {
	case len(s.KeyCommand) > 0:
		printed, err := s.run(ctx, nil, s.KeyCommand...)
		line, _, _ := strings.Cut(string(printed), "\n")
		key, ok := signing.LiteralKey(line)
		if err != nil || !ok {
			return fault.WithFix(fmt.Errorf("gpg.ssh.defaultKeyCommand gives no key: %w", cmp.Or(err, errors.New("it prints none"))),
				"ssh-add your key, or set user.signingKey")
		}
		s.PublicKey = key
	case !s.SSH && !s.Custom:
		s.exported, err = s.run(ctx, nil, s.Program, "--batch", "--export", "--export-options", "export-minimal", "--", s.Key)
		if err != nil || len(s.exported) == 0 {
			return fault.WithFix(cmp.Or(err, fmt.Errorf("gpg has no key for %s", s.Key)),
				"git config --global user.signingKey KEY, with one that gpg --list-secret-keys shows")
		}
	}
	return nil
}

// sign gives the program the arguments that git would, since a custom one may know no others.
func (s *Server) sign(ctx context.Context, payload []byte) (signature []byte, err error) {
	armor, unlock := "-----BEGIN PGP SIGNATURE-----", "unlock it outside first (echo | gpg --clearsign -u "+
		fault.ShellWord(s.Key)+"), or use a graphical pinentry"
	if s.SSH {
		armor, unlock = "-----BEGIN SSH SIGNATURE-----", "ssh-add it outside first, or set SSH_ASKPASS"
		signature, err = s.signWithSSH(ctx, payload)
	} else {
		signature, err = s.run(ctx, payload, s.Program, "--status-fd=2", "-bsau", s.Key)
	}
	if err == nil && !bytes.HasPrefix(signature, []byte(armor)) {
		err = fmt.Errorf("%s gave no signature", path.Base(s.Program))
	}
	if err != nil {
		return nil, fault.WithFix(err, "no prompt can use the terminal, so if the key is locked, "+unlock)
	}
	return signature, nil
}

// signWithSSH keeps the payload off standard input, where ssh-keygen would also look for a passphrase.
func (s *Server) signWithSSH(ctx context.Context, payload []byte) ([]byte, error) {
	dir, err := os.MkdirTemp(s.Dir, "")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // or else it goes with s.Dir
	file, key := dir+"/payload", []string{s.Key}
	if s.Key == signing.AgentKey {
		key = []string{dir + "/key", "-U"}
		err = os.WriteFile(key[0], []byte(s.PublicKey), 0o600)
	}
	if err := errors.Join(err, os.WriteFile(file, payload, 0o600)); err != nil {
		return nil, err
	}
	args := append([]string{s.Program, "-Y", "sign", "-n", namespace, "-f"}, key...)
	if _, err := s.run(ctx, nil, append(args, file)...); err != nil {
		return nil, err
	}
	return os.ReadFile(file + ".sig")
}

// run returns what a program of the user's prints. Like this process, it has no terminal and only the plan's variables.
func (s *Server) run(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.SysProcAttr = bytes.NewReader(input), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 2 * time.Second // an agent that it starts may keep its streams
	output, err := cmd.Output()
	name := path.Base(args[0])
	exit, hasRun := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return output, nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("%s gave no answer in %s", name, s.timeout)
	case ctx.Err() != nil:
		return nil, errors.New("git has stopped waiting")
	case hasRun:
		return nil, fmt.Errorf("%s failed: %s", name, cmp.Or(complaint(string(exit.Stderr)), exit.String()))
	}
	return nil, err
}

// complaint returns the last line of a signer's standard error that is meant for people.
func complaint(stderr string) (last string) {
	for line := range strings.Lines(stderr) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "[GNUPG:]") {
			last = strings.TrimPrefix(line, "gpg: ")
		}
	}
	return excerpt.Start(last, 300)
}
