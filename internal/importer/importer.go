// Package importer turns another sandbox's settings into a profile, and names
// what it cannot carry over. It runs on the host and changes nothing. It does not
// trust the file to be well formed; whether to trust the result is the user's choice.
package importer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

const (
	maxFileBytes = 256 << 10
	// maxMarks bounds the parsers: one recurses for each bracket, and the other compares each key with all before it.
	maxMarks = 10_000
	maxRules = 5000
)

// draft is the profile being made.
type draft struct {
	Version     int    `json:"version"`
	Description string `json:"description"`
	Extends     string `json:"extends"`
	Filesystem  struct {
		Read    []string `json:"read,omitempty"`
		Write   []string `json:"write,omitempty"`
		Hide    []string `json:"hide,omitempty"`
		Protect []string `json:"protect,omitempty"`
		Sockets []string `json:"sockets,omitempty"`
	} `json:"filesystem,omitzero"`
	Network struct {
		Mode      profiles.NetworkMode `json:"mode,omitempty"`
		Allow     []string             `json:"allow,omitempty"`
		Deny      []string             `json:"deny,omitempty"`
		HostPorts []uint16             `json:"hostPorts,omitempty"`
	} `json:"network,omitzero"`
	Env struct {
		Keep []string          `json:"keep,omitempty"`
		Drop []string          `json:"drop,omitempty"`
		Set  map[string]string `json:"set,omitempty"`
	} `json:"env,omitzero"`
	Approval profiles.Approval `json:"approval,omitempty"`

	home  string
	notes []string
	rules int
}

// Import reads the settings at path. format is srt or codex, or empty to go by the file's
// extension. Each note names something that the profile does not say, and is not escaped.
func Import(path, format, home string) (profile []byte, notes []string, err error) {
	if format == "" {
		format = map[string]string{".json": "srt", ".toml": "codex"}[strings.ToLower(filepath.Ext(path))]
	}
	d := &draft{Version: 1, home: home}
	decode, convert := decodeJSON, d.fromSRT
	switch format {
	case "srt":
	case "codex":
		decode, convert = decodeTOML, d.fromCodex
	default:
		return nil, nil, fault.New("cannot tell the format of "+path, "pass --from srt or --from codex")
	}
	text, err := read(path)
	if err != nil {
		return nil, nil, fault.WithFix(err, "name sandbox-runtime's settings, or Codex's config.toml; of a large one, copy out the part about the sandbox")
	}
	root, err := decode(text)
	if err == nil {
		convert(root)
		err = root.failure
	}
	if err == nil && d.rules > maxRules {
		err = fmt.Errorf("more than %d rules", maxRules)
	}
	if err != nil {
		return nil, nil, fault.WithFix(fmt.Errorf("%s: %w", path, err), "correct the file; --from srt or --from codex says whose it is")
	}
	if left := root.leftOver(); len(left) > 0 {
		d.note(strings.Join(left, ", "), "a profile has no such setting")
	}
	if profile, err = json.MarshalIndent(d, "", "  "); err != nil {
		return nil, nil, err
	}
	return append(profile, '\n'), d.notes, nil
}

func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(bytes.TrimSpace(text)) == 0:
		return nil, fmt.Errorf("%s is empty", path)
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than %d KiB", path, maxFileBytes>>10)
	case bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("=")) > maxMarks:
		return nil, fmt.Errorf("%s has more than %d keys and brackets", path, maxMarks)
	}
	return text, nil
}

func (d *draft) note(what, why string) { d.notes = append(d.notes, what+": "+why) }

// add puts a value in a list if the flag of that list accepts it. from is the key that held it.
func (d *draft) add(list *[]string, flag, value, from string) bool {
	if d.rules++; d.rules > maxRules {
		return false
	}
	// A request without folders reads no file.
	if _, err := profiles.Load(profiles.Request{Flags: []profiles.Flag{{Name: flag, Value: value}}}); err != nil {
		d.note(from, strings.TrimPrefix(err.Error(), "--"+flag+": "))
		return false
	}
	if !slices.Contains(*list, value) {
		*list = append(*list, value)
	}
	return true
}

// tidy spells a folder and all that it holds as the folder, and the home as ~.
func (d *draft) tidy(path string) string {
	if path == "" {
		return ""
	}
	if folder, ok := strings.CutSuffix(path, "/**"); ok {
		path = folder + "/"
	}
	path = filepath.Clean(path)
	if rest, ok := strings.CutPrefix(path+"/", d.home+"/"); ok && d.home != "" {
		return filepath.Join("~", rest)
	}
	return path
}

func (d *draft) absolute(path string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		return filepath.Join(d.home, rest)
	}
	return path
}

// within reports whether path is one of folders, or in one, as far as their spelling tells.
func (d *draft) within(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool {
		rel, err := filepath.Rel(d.absolute(folder), d.absolute(path))
		return err == nil && filepath.IsLocal(rel)
	})
}

// grant adds a path to read or write, or a socket, which a profile wants to be literal and there.
func (d *draft) grant(list *[]string, flag, path, from string) {
	path = d.tidy(path)
	from += " " + path
	_, err := os.Stat(d.absolute(path))
	switch {
	case strings.ContainsAny(path, "*?["):
		d.note(from, "a grant cannot be a glob; name its folder")
	case flag == "write" && path == "/tmp":
		d.note(from, "the sandbox has a private /tmp, which it may write")
	case filepath.IsAbs(d.absolute(path)) && os.IsNotExist(err):
		d.note(from, "it does not exist here, and a profile that grants it would not start")
	default:
		d.add(list, flag, path, from)
	}
}

// allowHost takes HOST or HOST:PORT, where no port means those of ports.
func (d *draft) allowHost(rule, ports, from string) {
	from += " " + rule
	host, port := rule, ""
	if i := strings.LastIndexByte(rule, ':'); i > strings.LastIndexByte(rule, ']') && (strings.Count(rule, ":") == 1 || rule[0] == '[') {
		host, port = rule[:i], rule[i+1:]
	}
	addr, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	number, err := strconv.ParseUint(port, 10, 16)
	switch loopback := strings.EqualFold(host, "localhost") || addr.IsLoopback(); {
	case loopback && err == nil && number > 0:
		d.Network.HostPorts = append(d.Network.HostPorts, uint16(number))
	case loopback:
		d.note(from, "the host's loopback is reached port by port; list them in network.hostPorts")
	case port != "":
		d.add(&d.Network.Allow, "allow-host", rule, from)
	case addr.Is6():
		d.add(&d.Network.Allow, "allow-host", "["+addr.String()+"]"+ports, from)
	default:
		d.add(&d.Network.Allow, "allow-host", host+ports, from)
	}
}
