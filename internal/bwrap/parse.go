package bwrap

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/mounts"
)

const (
	maxArguments = 9000
	// maxRead bounds what --args and --seccomp read.
	maxRead = 64 << 20
	// closed stands for a descriptor that is not open. Its own number could soon be one of ours.
	closed = math.MaxInt32
)

const (
	errHelp     = message("--help")
	errVersion  = message("--version")
	errNoLayers = message("--overlay-src must be followed by another --overlay-src or one of --overlay, --tmp-overlay, or --ro-overlay")
)

// parser acts on each option as it comes, so of two faults the earlier is told.
type parser struct {
	request
	log   *logger
	count int
	seen  [len(options)]bool
	// perms, size and layers are waiting for the option that they modify.
	perms  int
	size   uint64
	layers []layer
	// err is the first operand that was bad.
	err error
}

func parse(words, env []string, capabilities uint64, log *logger) (*request, error) {
	p := &parser{log: log, perms: none, request: request{
		env: env, capabilities: capabilities, steps: make([]step, 0, len(words)/2),
		userns: none, userns2: none, pidns: none, uid: none, gid: none,
		sync: none, block: none, usernsBlock: none, info: none, state: none, seccomp: none,
	}}
	var err error
	if p.command, err = p.options(words, false); err == nil && p.layers != nil {
		err = errNoLayers
	}
	return &p.request, err
}

// options returns the words that follow them.
func (p *parser) options(words []string, fromFile bool) ([]string, error) {
	p.count += len(words)
	if p.count > maxArguments {
		return nil, message("Exceeded maximum number of arguments " + strconv.Itoa(maxArguments))
	}
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		name := words[0]
		words = words[1:]
		if name == "--" {
			break
		}
		if value, ok := strings.CutPrefix(name, "--debug-opt="); ok {
			if value != "force-openat-fallback" {
				return nil, message("Unknown --debug-opt value: " + value)
			}
			continue
		}
		if fromFile && name == "--args" {
			return nil, message("--args not supported in arguments file")
		}
		operands, err := p.operands(name, words)
		if err != nil {
			return nil, err
		}
		p.apply(name, operands)
		if p.err == nil {
			p.checkModifiers(name)
		}
		if p.err != nil {
			return nil, p.err
		}
		words = words[len(operands):]
	}
	return words, nil
}

func (p *parser) operands(name string, words []string) ([]string, error) {
	i := slices.IndexFunc(options[:], func(o option) bool { return o.name == name })
	if i < 0 {
		return nil, message("Unknown option " + name)
	}
	count := 0
	if options[i].operands != "" {
		count = 1 + strings.Count(options[i].operands, " ")
	}
	if len(words) < count {
		if name == "--argv0" || name == "--chdir" || name == "--remount-ro" {
			count = 0
		}
		return nil, message(name + " takes " + [...]string{"one argument", "an argument", "two arguments", "three arguments"}[count])
	}
	if p.seen[i] && options[i].replaces {
		p.log.warn("Only the last " + name + " option will take effect")
	}
	p.seen[i] = true
	return words[:count], nil
}

func (p *parser) saw(name string) bool {
	return p.seen[slices.IndexFunc(options[:], func(o option) bool { return o.name == name })]
}

func (p *parser) refuse(text string) {
	if p.err == nil {
		p.err = message(text)
	}
}

// checkModifiers refuses one that the option after it has not used.
func (p *parser) checkModifiers(name string) {
	switch modifier := name == "--perms" || name == "--size"; {
	case !modifier && p.perms != none:
		p.refuse("--perms must be followed by an option that creates a file")
	case !modifier && p.size != 0:
		p.refuse("--size must be followed by --tmpfs")
	case name != "--overlay-src" && p.layers != nil:
		p.err = errNoLayers
	}
}

func (p *parser) apply(name string, args []string) {
	if !p.applyToTree(name, args) && !p.applyToNamespaces(name, args) {
		p.applyToProcess(name, args)
	}
}

func (p *parser) applyToTree(name string, args []string) bool {
	s := step{fd: none, Op: mounts.Op{Flags: mounts.Resolve | mounts.Writable}}
	if strings.HasPrefix(name, "--ro-") || name == "--remount-ro" {
		s.Flags &^= mounts.Writable
	}
	switch name {
	case "--dev-bind", "--dev-bind-try":
		s.Flags |= mounts.Devices
		fallthrough
	case "--bind", "--bind-try", "--ro-bind", "--ro-bind-try":
		s.Kind, s.Source, s.try = mounts.Bind, args[0], strings.HasSuffix(name, "-try")
	case "--bind-fd", "--ro-bind-fd":
		s.Kind, s.fd, s.Source = mounts.Bind, p.fd(args[0]), "/proc/self/fd/"+strconv.Itoa(p.number("fd", args[0]))
		p.consumed = append(p.consumed, s.fd)
	case "--remount-ro":
		s.Kind = mounts.Seal
	case "--overlay":
		s.Kind, s.layers = mounts.Union, p.takeLayers(name, layer{path: args[0]}, layer{path: args[1]})
	case "--tmp-overlay":
		s.Kind, s.layers = mounts.Union, p.takeLayers(name, layer{inMemory: true}, layer{inMemory: true})
	case "--ro-overlay":
		s.Kind, s.layers = mounts.Union, p.takeLayers(name)
	case "--proc":
		s.Kind = mounts.Proc
	case "--dev":
		s.Kind = mounts.Devpts
	case "--tmpfs":
		s.Kind, s.Mode, s.ID, p.size = mounts.Tmpfs, p.takePerms(0o755), p.size, 0
	case "--mqueue":
		s.Kind = mounts.Mqueue
	case "--dir":
		s.Kind, s.Mode = mounts.Dir, p.takePerms(0o755)
	case "--file":
		s.Kind, s.Mode, s.ID = mounts.Copy, p.takePerms(0o666), uint64(p.consume(args[0]))
	case "--bind-data", "--ro-bind-data":
		s.Kind, s.Mode, s.ID = mounts.BindCopy, p.takePerms(0o600), uint64(p.consume(args[0]))
	case "--symlink":
		s.Kind, s.Data = mounts.Symlink, args[0]
	case "--chmod":
		s.Kind, s.Mode = mounts.Chmod, uint32(p.mode(name, args[0]))
	case "--overlay-src":
		p.layers = append(p.layers, layer{path: args[0]})
		return true
	case "--perms":
		if p.perms != none {
			p.refuse("--perms given twice for the same action")
		}
		p.perms = p.mode(name, args[0])
		return true
	case "--size":
		p.setSize(args[0])
		return true
	default:
		return false
	}
	s.Target = args[len(args)-1]
	p.steps = append(p.steps, s)
	return true
}

func (p *parser) applyToNamespaces(name string, args []string) bool {
	switch name {
	case "--unshare-all":
		p.unshare |= unix.CLONE_NEWIPC | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS
		p.tryUser, p.tryCgroup = true, true
	case "--share-net":
		p.unshare &^= unix.CLONE_NEWNET
	case "--unshare-user":
		p.unshare |= unix.CLONE_NEWUSER
	case "--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--unshare-cgroup":
		for _, namespace := range namespaces {
			if namespace.name == strings.TrimPrefix(name, "--unshare-") {
				p.unshare |= namespace.flag
			}
		}
	case "--unshare-user-try":
		p.tryUser = true
	case "--unshare-cgroup-try":
		p.tryCgroup = true
	case "--userns":
		p.userns = p.fd(args[0])
	case "--userns2":
		p.userns2 = p.fd(args[0])
	case "--pidns":
		p.pidns = p.fd(args[0])
	case "--userns-block-fd":
		p.usernsBlock = p.fd(args[0])
	case "--disable-userns":
		p.disableUserns = true
	case "--assert-userns-disabled":
		p.assertUsernsDisabled = true
	case "--uid":
		p.uid = p.number("uid", args[0])
	case "--gid":
		p.gid = p.number("gid", args[0])
	case "--hostname":
		p.hostname = &args[0]
	default:
		return false
	}
	return true
}

func (p *parser) applyToProcess(name string, args []string) {
	switch name {
	case "--help":
		p.err = errHelp
	case "--version":
		p.err = errVersion
	case "--args":
		p.readArgs(p.fd(args[0]))
	case "--argv0":
		if p.argv0 != nil {
			p.refuse("--argv0 used multiple times")
		}
		p.argv0 = &args[0]
	case "--level-prefix":
		p.log.levels = true
	case "--chdir":
		p.dir = &args[0]
	case "--clearenv":
		p.env = nil
	case "--setenv", "--unsetenv":
		p.editEnv(name, args)
	case "--lock-file":
		p.locks = append(p.locks, args[0])
	case "--sync-fd":
		p.sync = p.fd(args[0])
	case "--block-fd":
		p.block = p.fd(args[0])
	case "--info-fd":
		p.info = p.fd(args[0])
	case "--json-status-fd":
		p.state = p.fd(args[0])
	case "--seccomp":
		if p.saw("--add-seccomp-fd") {
			p.refuse("--seccomp cannot be combined with --add-seccomp-fd")
		}
		p.seccomp = p.fd(args[0])
	case "--add-seccomp-fd":
		if p.saw("--seccomp") {
			p.refuse("--add-seccomp-fd cannot be combined with --seccomp")
		}
		p.addFilter(p.fd(args[0]))
	case "--exec-label":
		p.execLabel, p.err = args[0], checkLabel(args[0])
	case "--file-label":
		p.fileLabel, p.err = args[0], checkLabel(args[0])
	case "--new-session":
		p.newSession = true
	case "--die-with-parent":
		p.dieWithParent = true
	case "--as-pid-1":
		p.asPid1 = true
	case "--cap-add":
		p.capabilities |= p.capability(args[0])
	case "--cap-drop":
		p.capabilities &^= p.capability(args[0])
	}
}

// addFilter reads and closes fd at once, so a later option that names it finds it closed.
func (p *parser) addFilter(fd int) {
	if p.err != nil {
		return
	}
	var filter spawn.Call
	filter, p.err = readFilter(fd)
	p.filters = append(p.filters, filter)
}

// readArgs takes options alone: other words in the file are dropped.
func (p *parser) readArgs(fd int) {
	if p.err != nil {
		return
	}
	data, err := readAndClose(fd)
	if err != nil {
		p.err = because("Can't read --args data", err)
	} else if len(data) > 0 {
		_, p.err = p.options(strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00"), true)
	}
}

func readAndClose(fd int) (data []byte, err error) {
	defer func() { _ = unix.Close(fd) }()
	for len(data) <= maxRead {
		data = slices.Grow(data, 4096)
		n, err := unix.Read(fd, data[len(data):cap(data)])
		if n <= 0 {
			return data, err
		}
		data = data[:len(data)+n]
	}
	return nil, unix.EFBIG
}

// editEnv keeps a variable's place, as setenv(3) does.
func (p *parser) editEnv(name string, args []string) {
	if args[0] == "" || strings.Contains(args[0], "=") {
		p.refuse(name[2:] + " failed")
		return
	}
	prefix := args[0] + "="
	switch _, i := lookupEnv(p.env, args[0]); {
	case name == "--unsetenv":
		p.env = slices.DeleteFunc(p.env, func(variable string) bool { return strings.HasPrefix(variable, prefix) })
	case i < 0:
		p.env = append(p.env, prefix+args[1])
	default:
		p.env[i] = prefix + args[1]
	}
}

// cNumber reads a number as strtol(3) does, with space and a sign before it.
func cNumber(word string, base int) (int64, error) {
	return strconv.ParseInt(strings.TrimLeft(word, " \t\n\v\f\r"), base, 32)
}

func (p *parser) number(what, word string) int {
	n, err := cNumber(word, 10)
	if err != nil || n < 0 {
		p.refuse("Invalid " + what + ": " + word)
	}
	return int(n)
}

func (p *parser) fd(word string) int {
	fd := p.number("fd", word)
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
		return closed
	}
	return fd
}

// consume is fd for one that is read to its end, and so counts as closed from then on.
func (p *parser) consume(word string) int {
	fd := p.fd(word)
	if slices.Contains(p.consumed, fd) {
		return closed
	}
	p.consumed = append(p.consumed, fd)
	return fd
}

func (p *parser) mode(name, word string) int {
	mode, err := cNumber(word, 8)
	if err != nil || mode < 0 || mode > 0o7777 {
		p.refuse(name + " takes an octal argument <= 07777")
	}
	return int(mode)
}

func (p *parser) takePerms(usual uint32) uint32 {
	if p.perms != none {
		usual, p.perms = uint32(p.perms), none
	}
	return usual
}

func (p *parser) setSize(word string) {
	size, err := strconv.ParseUint(word, 10, 64)
	switch {
	case p.size != 0:
		p.refuse("--size given twice for the same action")
	case err != nil || size == 0:
		p.refuse("--size takes a non-zero number of bytes")
	case size > math.MaxInt64:
		p.refuse("--size (for tmpfs) is limited to " + strconv.Itoa(math.MaxInt64))
	}
	p.size = size
}

func (p *parser) takeLayers(name string, writable ...layer) []layer {
	layers := p.layers
	p.layers = nil
	switch {
	case writable == nil && len(layers) < 2:
		p.refuse(name + " requires at least two --overlay-src")
	case layers == nil:
		p.refuse(name + " requires at least one --overlay-src")
	}
	slices.Reverse(layers)
	return append(writable, layers...)
}

func (p *parser) capability(word string) uint64 {
	p.capabilitiesChosen = true
	if strings.EqualFold(word, "all") {
		return math.MaxUint64
	}
	if name, ok := strings.CutPrefix(strings.ToLower(word), "cap_"); ok {
		if i := slices.Index(strings.Fields(capabilityNames), name); i >= 0 {
			return 1 << i
		}
	}
	if n, err := strconv.ParseUint(word, 0, 6); err == nil {
		return 1 << n
	}
	p.refuse("unknown cap: " + word)
	return 0
}

// validate refuses what cannot be combined, and adds the namespaces that are implied.
func (r *request) validate(uid, gid int) error {
	asked := func(flag int) bool { return r.unshare&flag != 0 }
	user := asked(unix.CLONE_NEWUSER)
	r.unshare |= unix.CLONE_NEWNS
	if r.userns == none && (uid != 0 || r.tryUser && hostHasUserNamespaces()) {
		r.unshare |= unix.CLONE_NEWUSER
	}
	if r.tryCgroup && unix.Access("/proc/self/ns/cgroup", unix.F_OK) == nil {
		r.unshare |= unix.CLONE_NEWCGROUP
	}
	fixedIDs := !asked(unix.CLONE_NEWUSER) && r.userns == none
	for _, rule := range []struct {
		broken bool
		text   string
	}{
		{r.usernsBlock != none && !user, "--userns-block-fd requires --unshare-user"},
		{r.usernsBlock != none && r.info == none, "--userns-block-fd requires --info-fd"},
		{r.userns != none && user, "--userns is not compatible with --unshare-user"},
		{r.userns != none && r.tryUser, "--userns is not compatible with --unshare-user-try"},
		{r.disableUserns && !user, "--disable-userns requires --unshare-user"},
		{r.disableUserns && r.usernsBlock != none, "--disable-userns is not compatible with --userns-block-fd"},
		{fixedIDs && r.uid != none && r.uid != uid, "Specifying --uid requires --unshare-user or --userns"},
		{fixedIDs && r.gid != none && r.gid != gid, "Specifying --gid requires --unshare-user or --userns"},
		{r.hostname != nil && !asked(unix.CLONE_NEWUTS), "Specifying --hostname requires --unshare-uts"},
		{r.asPid1 && !asked(unix.CLONE_NEWPID), "Specifying --as-pid-1 requires --unshare-pid"},
		{r.asPid1 && r.locks != nil, "Specifying --as-pid-1 and --lock-file is not permitted"},
	} {
		if rule.broken {
			return message(rule.text)
		}
	}
	return nil
}
