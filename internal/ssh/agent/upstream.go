package agent

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/ssh/login"
)

const startAnAgent = `eval "$(ssh-agent)" && ssh-add, and in a session stop that first`

// upstream is one connection to an agent of the user's.
type upstream struct{ net.Conn }

// dial follows no link, since the socket may lie in a folder that the sandbox can write, such as /tmp.
func dial(socket string) (upstream, error) {
	if socket == "" {
		return upstream{}, fault.New("there is no SSH agent: SSH_AUTH_SOCK is not set, or IdentityAgent is none", startAnAgent)
	}
	var conn net.Conn
	fd, err := unix.Openat2(unix.AT_FDCWD, socket, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		conn, err = net.Dial("unix", "/proc/self/fd/"+strconv.Itoa(fd))
		_ = unix.Close(fd)
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	if err != nil {
		return upstream{}, fault.WithFix(fmt.Errorf("no SSH agent answers at %s: %w", socket, err), startAnAgent)
	}
	return upstream{conn}, nil
}

// call has no time limit, as the agent may be asking its user.
func (u upstream) call(request []byte) (answer []byte, err error) {
	if err = writeMessage(u, request); err == nil {
		answer, err = readMessage(u)
	}
	if err != nil {
		return nil, fault.WithFix(fmt.Errorf("the SSH agent did not answer: %w", err), "check it with ssh-add -l")
	}
	return answer, nil
}

// lent returns the agent's keys that a grant covers, or an error if there is none.
func (u upstream) lent(g login.Grant) (keys []identity, err error) {
	answer, err := u.call([]byte{msgList})
	if err != nil {
		return nil, err
	}
	all, err := parseIdentities(answer)
	if err != nil {
		return nil, fault.New("the SSH agent does not list its keys", "check it with ssh-add -l")
	}
	for _, one := range all {
		if lends(g, one.key) {
			keys = append(keys, one)
		}
	}
	switch {
	case len(keys) > 0:
		return keys, nil
	case len(all) > 0:
		return nil, fault.New("the SSH agent lacks the key that IdentitiesOnly asks for", "add that IdentityFile with ssh-add")
	}
	return nil, fault.New("the SSH agent has no key to offer", "add yours with ssh-add, or unlock the agent")
}

// checkTimeout is how long an agent has to list its keys before the command starts.
const checkTimeout = 20 * time.Second

// Check returns an error, with a fix, unless each required grant has a key to lend.
func Check(grants login.Grants) error {
	for _, g := range grants {
		if !g.Required {
			continue
		}
		agent, err := dial(g.Agent)
		if err == nil {
			_ = agent.SetDeadline(time.Now().Add(checkTimeout)) // it fails only once the connection is closed
			_, err = agent.lent(g)
			_ = agent.Close()
		}
		if err != nil {
			return fmt.Errorf("cannot lend a key for %s: %w", g.Target, err)
		}
	}
	return nil
}
