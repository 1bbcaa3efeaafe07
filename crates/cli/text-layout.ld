SECTIONS {
  .text.commands : { *(.text.*fairlead_dashboard*) }
} INSERT AFTER .text;
