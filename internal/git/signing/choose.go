package signing

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Host is what Choose asks of the plan.
type Host struct {
	Getenv func(name string) string
	// Program finds a program by its name or path. File expands the path of a file.
	// Both refuse what is missing, and what a sandbox could have written.
	Program, File func(value string) (string, error)
}

// Choose returns the signer as git would choose it, or why there is none that can be trusted.
func Choose(settings Settings, host Host) (*Signer, error) {
	format, key := settings.Last("gpg.format"), settings.Last("user.signingkey")
	err := cmp.Or(format.require(Guarded), key.require(Guarded))
	if err != nil {
		return nil, err
	}
	s := &Signer{Key: key.Value, SSH: format.Value == "ssh"}
	program, standard := settings.Last("gpg.program", "gpg.openpgp.program"), []string{"gpg", "gpg2"}
	switch {
	case s.SSH:
		program, standard = settings.Last("gpg.ssh.program"), []string{"ssh-keygen"}
		err = s.chooseSSHKey(settings.Last("gpg.ssh.defaultkeycommand"), host)
	case format.Value != "" && format.Value != "openpgp":
		err = fault.New(fmt.Sprintf("gpg.format is %q, and cordon signs only with SSH and OpenPGP", format.Value),
			"set gpg.format to ssh or openpgp, or sign outside the sandbox")
	case s.Key == "":
		s.Key, err = committer(settings, host.Getenv)
	}
	if err != nil {
		return nil, err
	}
	name := cmp.Or(program.Value, standard[0])
	s.Custom = !slices.Contains(standard, path.Base(name))
	if err := program.require(trustToRun(s.Custom)); err != nil {
		return nil, err
	}
	if s.Program, err = host.Program(name); err != nil {
		return nil, err
	}
	if s.SSH && s.Key == AgentKey && !s.Custom && host.Getenv("SSH_AUTH_SOCK") == "" {
		return nil, fault.New("your signing key is in an SSH agent, and SSH_AUTH_SOCK is not set",
			`start one with eval "$(ssh-agent)", and ssh-add the key`)
	}
	return s, nil
}

func trustToRun(isCustom bool) Trust {
	if isCustom {
		return OutOfReach
	}
	return Guarded
}

func (s *Signer) chooseSSHKey(command Setting, host Host) (err error) {
	if literal, isLiteral := LiteralKey(s.Key); isLiteral {
		s.Key, s.PublicKey = AgentKey, literal
		return nil
	}
	if s.Key != "" {
		s.Key, err = host.File(s.Key)
		return err
	}
	s.Key, s.KeyCommand = AgentKey, splitCommand(command.Value)
	if len(s.KeyCommand) == 0 {
		return fault.New("no signing key is configured", "git config --global user.signingKey ~/.ssh/KEY.pub")
	}
	if err := command.require(trustToRun(command.Value != "ssh-add -L")); err != nil {
		return err
	}
	for _, word := range s.KeyCommand[1:] {
		if path.IsAbs(word) { // a script, perhaps
			if _, err := host.File(word); err != nil {
				return err
			}
		}
	}
	s.KeyCommand[0], err = host.Program(s.KeyCommand[0])
	return err
}

// LiteralKey returns the SSH public key that a value of user.signingKey spells out, if it does.
func LiteralKey(value string) (key string, ok bool) {
	key, ok = strings.CutPrefix(value, "key::")
	return key, ok || strings.HasPrefix(value, "ssh-")
}

// committer returns the name by which git has gpg find a key if none is configured. A command may change the
// repository's user.name and user.email, so those must not choose another key than the user's own would.
func committer(settings Settings, getenv func(string) string) (string, error) {
	identify := func(list Settings) (name, email string) {
		return cmp.Or(getenv("GIT_COMMITTER_NAME"), list.Last("committer.name").Value, list.Last("user.name").Value),
			cmp.Or(getenv("GIT_COMMITTER_EMAIL"), list.Last("committer.email").Value, list.Last("user.email").Value, getenv("EMAIL"))
	}
	const fix = "git config user.signingKey KEY, with one that gpg --list-secret-keys shows"
	name, email := identify(slices.DeleteFunc(slices.Clone(settings), func(s Setting) bool { return s.Trust != OutOfReach }))
	if nameHere, emailHere := identify(settings); nameHere != name || emailHere != email {
		return "", fault.New("no signing key is configured, so git would go by a name and address that a sandbox can change", fix)
	}
	if email == "" {
		return "", fault.New("no signing key is configured", fix)
	}
	return strings.TrimSpace(name + " <" + email + ">"), nil
}

// splitCommand splits a command line as git does: it knows quotes and backslashes, and expands nothing.
func splitCommand(line string) (words []string) {
	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(line); i++ {
		c := line[i]
		switch {
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			if inWord {
				words, word, inWord = append(words, string(word)), nil, false
			}
			continue
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == quote:
			quote = 0
		case c == '\\' && quote != '\'' && i+1 < len(line):
			i++
			word = append(word, line[i])
		default:
			word = append(word, c)
		}
		inWord = true
	}
	if inWord {
		words = append(words, string(word))
	}
	return words
}
