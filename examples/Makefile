# Compare two methods with most labels hidden, rebuilding only what changed. `make -j` is safe.
#   make                              on generated data
#   make DATA=yeast.arff RATE=0.8     on your own

OUT ?= build
DATA ?= $(OUT)/generated.arff
RATE ?= 0.9
FIRST ?= auto
SECOND ?= mlknn

# Settings are part of the paths, so that a new setting makes new targets.
SPLIT = $(OUT)/$(basename $(notdir $(DATA)))-split
HIDDEN = $(SPLIT)/hidden-$(RATE)

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

all: $(HIDDEN)/$(FIRST)-against-$(SECOND).txt
	@cat $<

$(OUT)/generated.arff:
	@mkdir -p $(@D)
	mlinc datasets generate classoverlap --rows 600 -o $@

# One command makes both files, which needs GNU Make 4.3.
$(SPLIT)/train.arff $(SPLIT)/test.arff &: $(DATA)
	@mkdir -p $(SPLIT)
	mlinc split --data $< --test-rate 0.3 --train $(SPLIT)/train.arff --test $(SPLIT)/test.arff

$(HIDDEN)/train.arff: $(SPLIT)/train.arff
	@mkdir -p $(@D)
	mlinc remove-labels --rate $(RATE) --data $< -o $@

$(HIDDEN)/%.npz: $(HIDDEN)/train.arff
	mlinc train --method $* --jobs 1 --data $< -o $@

$(HIDDEN)/%.json: $(HIDDEN)/%.npz $(SPLIT)/test.arff
	mlinc evaluate --model $< --data $(SPLIT)/test.arff --json -o $@

$(HIDDEN)/$(FIRST)-against-$(SECOND).txt: $(HIDDEN)/$(FIRST).json $(HIDDEN)/$(SECOND).json
	mlinc permutation-test $^ -o $@

clean:
	rm -rf $(SPLIT) $(OUT)/generated.arff $(OUT)/generated.xml
