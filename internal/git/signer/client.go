package signer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"

	"github.com/cordon/cordon/internal/fault"
)

// Client takes the arguments that git gives to gpg or to ssh-keygen, and returns its exit status.
// It has the server at socket sign. It verifies in the sandbox, so that no program on the host parses a signature.
func Client(socket string, args []string) int {
	var err error
	switch {
	case len(args) == 3 && args[0] == "--status-fd=2" && args[1] == "-bsau":
		err = signAsGPG(socket, args[2])
	case len(args) >= 7 && slices.Equal(args[:3], []string{"-Y", "sign", "-n"}) && args[4] == "-f":
		err = signAsSSH(socket, args[3], args[5], args[len(args)-1])
	case len(args) > 1 && args[0] == "-Y" && args[1] != "sign":
		err = verify("ssh-keygen", args, os.Stdin, os.Stdout, os.Stderr)
	case slices.Contains(args, "--verify"):
		err = verifyAsGPG(socket, args)
	default:
		err = fault.New("--git-sign signs git's commits and tags, and does nothing else", "do this outside the sandbox")
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "cordon:", fault.Printable(err.Error()))
	if fix := fault.Fix(err); fix != "" {
		fmt.Fprintln(os.Stderr, "cordon: fix:", fault.Printable(fix))
	}
	return 2
}

func signAsGPG(socket, key string) error {
	signature, err := askToSign(socket, request{Key: key}, os.Stdin)
	if err != nil {
		return err
	}
	fmt.Fprint(os.Stderr, "[GNUPG:] BEGIN_SIGNING\n[GNUPG:] SIG_CREATED D\n") // git looks for this
	_, err = os.Stdout.Write(signature)
	return err
}

func signAsSSH(socket, namespace, key, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	signature, err := askToSign(socket, request{Key: key, Namespace: namespace}, file)
	if err != nil {
		return err
	}
	return os.WriteFile(name+".sig", signature, 0o600)
}

func askToSign(socket string, r request, payload io.Reader) (signature []byte, err error) {
	if r.Payload, err = io.ReadAll(io.LimitReader(payload, maxPayload+1)); err != nil {
		return nil, err
	}
	return ask(socket, r)
}

func ask(socket string, r request) ([]byte, error) {
	var answer reply
	conn, err := net.Dial("unix", socket)
	if err == nil {
		defer func() { _ = conn.Close() }()
		err = json.NewEncoder(conn).Encode(r)
	}
	if err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	switch {
	case err != nil:
		return nil, fault.WithFix(fmt.Errorf("cannot reach the signer: %w", err), "run the command again; in a session, stop that first")
	case answer.Cause != "":
		return nil, fault.New(answer.Cause, answer.Fix)
	}
	return answer.Data, nil
}

// verifyAsGPG tries the user's own public key, and then the sandbox's keyring.
func verifyAsGPG(socket string, args []string) error {
	payload, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	key, err := ask(socket, request{PublicKey: true})
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "gnupg")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(home) }()
	if err := os.WriteFile(home+"/pubring.gpg", key, 0o600); err != nil {
		return err
	}
	var status, messages bytes.Buffer
	lacksKey := func() bool { return bytes.Contains(status.Bytes(), []byte("\n[GNUPG:] NO_PUBKEY ")) }
	// The one key there is the user's, which gpg on the host trusts ultimately.
	own := append([]string{"--homedir", home, "--no-autostart", "--quiet", "--trust-model", "always"}, args...)
	err = verify("gpg", own, bytes.NewReader(payload), &status, &messages)
	if lacksKey() {
		status.Reset()
		messages.Reset()
		err = verify("gpg", args, bytes.NewReader(payload), &status, &messages)
	} else if err == nil {
		status.WriteString("[GNUPG:] TRUST_ULTIMATE 0 pgp\n")
	}
	if lacksKey() {
		messages.WriteString("cordon: your keyring stays outside the sandbox; verify there, or gpg --import that key here\n")
	}
	_, statusErr := status.WriteTo(os.Stdout)
	_, messagesErr := messages.WriteTo(os.Stderr)
	return cmp.Or(err, statusErr, messagesErr)
}

func verify(program string, args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd := exec.Command(program, args...)
	if cmd.Err != nil {
		return fault.New("verifying a signature needs "+program+" in the sandbox", "install it, or verify outside")
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	return cmd.Run()
}
