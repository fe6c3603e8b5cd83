set --global __sluice_complete (status dirname)/../../sluice/complete

function __sluice_choices
    set --local last (commandline --current-token --cut-at-cursor)
    $__sluice_complete (commandline --current-process --tokenize --cut-at-cursor) "$last" | grep .
    or __fish_complete_path "$last"
end

for program in sluice sluiced
    complete --erase --command $program
    complete --command $program --no-files --arguments '(__sluice_choices)'
end
