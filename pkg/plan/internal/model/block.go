package model

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/mcagent/mcagent/pkg/config"
)

// Block is some lines that we append to a file which others write too. It holds
// what it takes to tell our lines from equal ones of theirs.
type Block struct {
	Text []byte `json:"text"`
	// Copies counts the runs of lines in the file that equal the block and are not it.
	Copies int `json:"copies,omitempty"`
	// Others counts the same for each single line, by its index in the block.
	Others map[int]int `json:"others,omitempty"`
	// Newline is set if the line before the block had no newline until we added one.
	Newline bool `json:"newline,omitempty"`
	// Follows names the text that came before a block which was taken out. The block
	// returns to that place if the file still begins so, and else to the end.
	Follows config.Content `json:"follows,omitzero"`
}

// BlockEdit says whether a file has a block before a RecordOp, and after it.
type BlockEdit struct {
	Block
	Before bool `json:"before,omitempty"`
	After  bool `json:"after,omitempty"`
}

// NewBlock describes lines that are to be appended to a file's text.
func NewBlock(text, lines []byte) Block {
	b := Block{Text: lines, Newline: Unterminated(text)}
	if b.Newline {
		// A first newline of its own ends the file's last line.
		b.Text = bytes.TrimPrefix(lines, []byte("\n"))
	}
	b.countIn(splitLines(text))
	return b
}

// Unterminated reports whether a text's last line lacks its newline.
func Unterminated(text []byte) bool { return len(text) > 0 && text[len(text)-1] != '\n' }

// HasLines reports whether a text has some lines, whole and in one run.
func HasLines(text, lines []byte) bool {
	// A first newline may be the one that ends the line before.
	own := splitLines(bytes.TrimPrefix(lines, []byte("\n")))
	return len(lines) == 0 || len(text) > 0 && (len(own) == 0 || len(findRuns(splitLines(text), own)) > 0)
}

func splitLines(text []byte) (lines []string) {
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// findRuns gives the index at which each run of own begins. Runs do not overlap,
// and are looked for from the end, where we append.
func findRuns(lines, own []string) (starts []int) {
	for i := len(lines) - len(own); i >= 0 && len(own) > 0; i-- {
		if slices.Equal(lines[i:i+len(own)], own) {
			starts = append(starts, i)
			i -= len(own) - 1
		}
	}
	return starts
}

func indexLines(lines []string) map[string][]int {
	at := map[string][]int{}
	for i, line := range lines {
		at[line] = append(at[line], i)
	}
	return at
}

// countIn sets Copies and Others from the lines of a file that lacks the block.
func (b *Block) countIn(lines []string) {
	own, at := splitLines(b.Text), indexLines(lines)
	b.Copies, b.Others = len(findRuns(lines, own)), map[int]int{}
	for i, line := range own {
		if n := len(at[line]); n > 0 {
			b.Others[i] = n
		}
	}
}

// find gives the sorted indexes of the block's lines in a file, and whether all are
// there. Where someone has edited the block, a line is ours only if the file has
// more of its kind than it had without us.
func (b Block) find(lines []string) (found []int, whole bool) {
	own := splitLines(b.Text)
	if starts := findRuns(lines, own); len(starts) > b.Copies {
		for i := range own {
			found = append(found, starts[0]+i)
		}
		return found, true
	}
	at := indexLines(lines)
	for i, line := range own {
		if n := len(at[line]); n > b.Others[i] {
			found, at[line] = append(found, at[line][n-1]), at[line][:n-1]
		}
	}
	if slices.Sort(found); len(found) == len(own) {
		return found, true
	}
	// A blank line or a brace may be anyone's, unless it is next to a word of ours.
	hasWord := func(i int) bool {
		_, ours := slices.BinarySearch(found, i)
		return ours && strings.ContainsFunc(lines[i], func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
	}
	return slices.DeleteFunc(slices.Clone(found), func(i int) bool { return !hasWord(i-1) && !hasWord(i) && !hasWord(i+1) }), false
}

// intactIn reports whether a text has the block as one run, on top of all the equal
// lines that are not ours. A run alone may be made up of the host's lines and another block's.
func (b Block) intactIn(text []byte) bool {
	lines, own := splitLines(text), splitLines(b.Text)
	inFile, inBlock := indexLines(lines), indexLines(own)
	for i, line := range own {
		if len(inFile[line]) < b.Others[i]+len(inBlock[line]) {
			return false
		}
	}
	return len(findRuns(lines, own)) > b.Copies
}

// Cut takes what is left of the block out of a text. It gives the runs of lines that
// it took, in order, and reports whether they were the whole block.
func (b Block) Cut(text []byte) (rest []byte, runs []Block, whole bool) {
	found, whole := b.find(splitLines(text))
	lines := slices.Collect(bytes.Lines(text))
	for end := len(found); end > 0; {
		start := end - 1
		for start > 0 && found[start-1] == found[start]-1 {
			start--
		}
		from, to := found[start], found[end-1]+1
		run := Block{Text: slices.Concat(lines[from:to]...), Follows: config.ContentOf(slices.Concat(lines[:from]...))}
		run.Newline = b.Newline && start == 0 && to == len(lines)
		lines = slices.Delete(lines, from, to)
		text = slices.Concat(lines...)
		if run.countIn(splitLines(text)); run.Newline {
			text = bytes.TrimSuffix(text, []byte("\n"))
		}
		runs, end = slices.Insert(runs, 0, run), start
	}
	return text, runs, whole
}

// AddTo gives a text with the block in it, on lines of its own.
func (b Block) AddTo(text []byte) []byte {
	if n := int(b.Follows.Size); n < len(text) && config.ContentOf(text[:n]) == b.Follows {
		return slices.Concat(text[:n], terminated(b.Text), text[n:])
	}
	return slices.Concat(terminated(text), b.Text)
}

func terminated(text []byte) []byte {
	if Unterminated(text) {
		return slices.Concat(text, []byte("\n"))
	}
	return text
}

// applyBlocks takes out the blocks that go, and then adds those that are missing.
func applyBlocks(text []byte, edits []BlockEdit) []byte {
	if blocksApplied(text, edits) {
		return text
	}
	// Whole runs go first, so that no other block takes a line of theirs for what is left of itself.
	var broken []Block
	for _, e := range slices.Backward(edits) {
		switch {
		case e.After:
		case e.intactIn(text):
			text, _, _ = e.Cut(text)
		default:
			broken = append(broken, e.Block)
		}
	}
	for _, block := range broken {
		text, _, _ = block.Cut(text)
	}
	for _, e := range edits {
		if _, whole := e.find(splitLines(text)); e.After && !whole {
			text = e.AddTo(text)
		}
	}
	return text
}

// blocksApplied reports whether a text has the blocks that stay, in order, and apart
// from those nothing of the blocks that go. The two kinds may have lines in common.
func blocksApplied(text []byte, edits []BlockEdit) bool {
	next := int64(len(text))
	for _, e := range slices.Backward(edits) {
		if !e.After {
			continue
		}
		rest, runs, _ := e.Cut(text)
		if !e.intactIn(text) || runs[0].Follows.Size > next {
			return false
		}
		text, next = rest, runs[0].Follows.Size
	}
	return !slices.ContainsFunc(edits, func(e BlockEdit) bool {
		found, _ := e.find(splitLines(text))
		return !e.After && len(found) > 0
	})
}

// joinBlocks gives the edits of first and then second. A block that only the state
// between them has is kept, so that either direction takes it out.
func joinBlocks(first, second []BlockEdit) []BlockEdit {
	all := slices.Clone(first)
	for _, e := range second {
		added := func(a BlockEdit) bool { return a.After && bytes.Equal(terminated(a.Text), terminated(e.Text)) }
		if i := slices.IndexFunc(all[:len(first)], added); i >= 0 && e.Before {
			all[i].After = false
		} else {
			all = append(all, e)
		}
	}
	return all
}
