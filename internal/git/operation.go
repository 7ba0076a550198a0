package git

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// An unfinished rebase, am, cherry-pick, revert, merge or bisect keeps its
// options in files, and the host's "--continue", "--abort" or "reset" obeys them.

// stateFiles are all the files that git is known to keep, by folder, in lower case.
// Those that checkState does not look into hold a flag, a count, a text, a patch, or
// names that git resolves before it uses them.
var stateFiles = []struct{ folder, names string }{
	{"", `merge_head merge_mode merge_msg merge_autostash merge_rr bisect_head bisect_ancestors_ok bisect_expected_rev
		bisect_first_parent bisect_log bisect_names bisect_reset_when_found bisect_run bisect_start bisect_terms`},
	{"sequencer/", "abort-safety head opts todo"},
	{"rebase-merge/", rebaseFiles + `amend author-script cdate_is_adate current-fixups done drop_redundant_commits dropped
		end git-rebase-todo git-rebase-todo.backup ignore_date interactive keep_redundant_commits message message-fixup
		message-squash msgnum no-reschedule-failed-exec patch refs-to-delete reschedule-failed-exec rewritten-list
		rewritten-pending squash-onto stopped-sha trailer update-refs`},
	{"rebase-apply/", rebaseFiles + `abort-safety apply-opt applying author-script dirtyindex final-commit info keep last
		messageid msg next original-commit patch patch-merge-index quoted-cr rebasing rerere-autoupdate rewritten
		scissors sign threeway utf8`},
}

const rebaseFiles = `allow_rerere_autoupdate autostash gpg_sign_opt head-name onto orig-head quiet signoff strategy
	strategy_opts verbose `

const (
	// strategies are git's own. Any other name runs git-merge-NAME.
	strategies = "ort recursive resolve octopus ours subtree"
	// strategyOptions are those of ort. The resolve strategy passes whatever it is given to "git read-tree".
	strategyOptions = `ours theirs subtree patience histogram diff-algorithm ignore-space-change ignore-all-space
		ignore-space-at-eol ignore-cr-at-eol renormalize no-renormalize no-renames find-renames rename-threshold`
	// applyOptions are the long ones that "git am" passes on to "git apply", which has others that write files.
	applyOptions = "--whitespace --ignore-space-change --ignore-whitespace --directory --exclude --include --reject"
	// todoCommands are all but exec.
	todoCommands = "pick p revert edit e reword r fixup f squash s break b label l reset t merge m update-ref u noop drop d"
	// pickFlags are the keys of sequencer/opts whose values git only parses.
	pickFlags = `no-commit edit allow-empty allow-empty-message drop-redundant-commits keep-redundant-commits signoff
		record-origin allow-ff mainline gpg-sign allow-rerere-auto default-msg-cleanup`
)

// isState reports whether name, a path in a git directory, belongs to an unfinished operation.
func isState(name string) bool {
	top, _, _ := strings.Cut(strings.ToLower(name), "/")
	return slices.Contains(operationDirs, top) || strings.HasPrefix(top, "merge_") || strings.HasPrefix(top, "bisect_")
}

// vetState refuses a file of an unfinished operation that could make git run a
// program or touch a file outside the working tree, and one that cordon does not know.
func vetState(name string, data []byte) error {
	name = strings.ToLower(name)
	if !isKnownState(name) {
		return errors.New("cordon does not know what git would do with it")
	}
	return checkState(path.Base(name), string(data))
}

// isKnownState reports whether stateFiles has a path of a git directory, which is in lower case.
func isKnownState(name string) bool {
	for _, files := range stateFiles {
		base, ok := strings.CutPrefix(name, files.folder)
		isPatch := files.folder == "rebase-apply/" && isNumber(base)
		if ok && (isPatch || oneOf(files.names, base)) {
			return true
		}
	}
	return false
}

func checkState(base, text string) error {
	harmless := true
	line := strings.TrimSuffix(text, "\n")
	switch base {
	case "git-rebase-todo", "todo":
		for step := range strings.Lines(text) {
			if !isTodoLine(step) {
				return errors.New("it holds an exec line, which git on the host would run")
			}
		}
	case "merge_rr":
		if text != "" {
			return errors.New("git rerere would read and write the paths in it, wherever they lead")
		}
	case "strategy":
		harmless = line == "" || oneOf(strategies, line)
	case "strategy_opts":
		harmless = all(strings.Fields(text), func(word string) bool {
			// Each version of git quotes these in its own way.
			return isStrategyOption(strings.TrimPrefix(strings.Trim(word, `"'`), "--"))
		})
	case "opts":
		settings, err := parseConfig([]byte(text))
		harmless = err == nil && all(settings, isPickOption)
	case "apply-opt":
		words, ok := unquoteWords(text)
		harmless = ok && all(words, isApplyOption)
	case "autostash", "merge_autostash": // an argument of "git stash apply"
		harmless = line == "" || isObjectName(line)
	case "bisect_start", "bisect_terms": // arguments of "git checkout" and "git bisect"
		harmless = all(strings.Fields(text), isRefName)
	case "bisect_names": // older versions of "git bisect visualize" give it to the shell
		_, harmless = unquoteWords(text)
	}
	if !harmless {
		return errors.New("it holds an option that cordon does not know to be harmless")
	}
	return nil
}

// isTodoLine takes a line that starts with no letter for a comment, since core.commentChar can be anything else.
func isTodoLine(line string) bool {
	words := strings.Fields(line)
	return len(words) == 0 || !strings.Contains(letters, words[0][:1]) || oneOf(todoCommands, words[0])
}

func isStrategyOption(option string) bool {
	// The resolve strategy is a shell script that splits and globs the value.
	name, value, _ := strings.Cut(option, "=")
	return oneOf(strategyOptions, name) && !strings.ContainsAny(value, " \t\r\n\x00\"'\\*?[")
}

func isPickOption(s setting) bool {
	switch s.key {
	case "strategy":
		return oneOf(strategies, s.value)
	case "strategy-option":
		return isStrategyOption(s.value)
	}
	return oneOf(pickFlags, s.key)
}

func isApplyOption(word string) bool {
	if strings.HasPrefix(word, "-C") || strings.HasPrefix(word, "-p") {
		return isNumber(word[2:])
	}
	name, _, _ := strings.Cut(word, "=")
	return word == "-q" || oneOf(applyOptions, name)
}

// unquoteWords reads words as git quotes them for the shell: in single quotes, which it leaves to escape ' or !.
func unquoteWords(text string) (words []string, ok bool) {
	word := ""
	for text = strings.TrimLeft(text, " \n"); text != ""; {
		var part string
		if text, ok = strings.CutPrefix(text, "'"); !ok {
			return nil, false
		}
		if part, text, ok = strings.Cut(text, "'"); !ok || len(word)+len(part) > maxPath {
			return nil, false
		}
		word += part
		if strings.HasPrefix(text, `\''`) || strings.HasPrefix(text, `\!'`) {
			word, text = word+text[1:2], text[2:]
			continue
		}
		if text != "" && text[0] != ' ' && text[0] != '\n' {
			return nil, false
		}
		words, word = append(words, word), ""
		text = strings.TrimLeft(text, " \n")
	}
	return words, true
}
