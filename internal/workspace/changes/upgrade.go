package changes

// upgradeStage gives a stage of format version 1 the attributes that it did not record: they are taken to be the
// host's present ones. What cannot be read is left, for the scan that follows to report.
func (s *Store) upgradeStage(st *stage) {
	found, _ := s.scan(st)
	for _, c := range found {
		if c.path == "." { // the top of the upper layer was made without them
			c.after.attrs, c.after.uid, c.after.gid = c.before.attrs, -1, -1
			_ = setMetadata(s.dir, upperPath(c.step), c.after)
		}
		if b, known := st.bases[c.full()]; known && b.same(c.before) {
			b.attrs, b.digest = c.before.attrs, c.before.digest
			st.bases[c.full()] = b
		}
	}
}
