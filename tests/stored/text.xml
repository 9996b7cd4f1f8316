<?xml version="1.0" encoding="utf-8"?>
<labels xmlns="http://mulan.sourceforge.net/labels">
  <label name="billing"></label>
  <label name="delivery"></label>
  <label name="login"></label>
</labels>
