# usage: zsh -f complete.zsh FOLDER LINE
# Prints what the completion in FOLDER offers for LINE. zsh completes only at a terminal, so this types into one.
zmodload zsh/zpty
zpty shell TERM=vt100 zsh -fi
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -uD"
zpty -w shell '_describe() { print -r OFFERS\= ${${(M)${(P)2}:#$PREFIX*}%%:*} \=END }'
zpty -wn shell "$2"$'\t'
zpty -r shell seen '*OFFERS= *=END*'
print -r -- ${=${${seen##*OFFERS=}%%=END*}}
